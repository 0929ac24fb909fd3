"""Downloads a chart from an HTTP or OCI repository. Helm does it, so ranges and indexes mean the same."""

import asyncio
import base64
import gzip
import io
import re
import tarfile
import tempfile
import zlib
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import msgspec
import yaml

from navarch.errors import NavarchError
from navarch.helm.program import HelmError, InMemory, run_helm
from navarch.objects.text import name_some

MAX_ARCHIVE_BYTES = 8 * 2**20
MAX_UNPACKED_BYTES = 64 * 2**20
_MAX_FILES = 20_000
_MAX_METADATA_BYTES = 256 * 2**10
_TIMEOUT_SECONDS = 120
_MAX_VERSIONS_NAMED = 10
_NAME = "repository"
_OWN_FILES = ("index", "ca", "cert", "key")
_DOCKER_HUB = "https://index.docker.io/v1/"
_DOCKER_HUB_HOSTS = ("docker.io", "index.docker.io", "registry-1.docker.io")
_UPDATE_FAILED = re.compile(r"Unable to get an update from .*?:\n(.*)", re.DOTALL)
_NO_SUCH_VERSION = re.compile("not found|could not locate a version")
_VERSION = re.compile(r"^version: \W?([\w.+-]{1,128})", re.MULTILINE)
_NOISE = re.compile(rf"\.? ?\(try 'helm repo update'\)|(?<=in ){_NAME} (?=index)|(?<= tcp )\S+->")
"""Advice that does not apply, and the local port, which would make each failure look new."""


@dataclass(frozen=True, kw_only=True)
class Repository:
    """Where charts are, and how to be let in. TLS is always verified."""

    url: str
    plain_http: bool = False
    username: str = ""
    password: str = field(default="", repr=False)
    ca: bytes = b""
    certificate: bytes = b""
    key: bytes = field(default=b"", repr=False)


class PulledChart(NamedTuple):
    """An archive that is within the limits, and the version that it says it has."""

    archive: bytes
    version: str


async def pull_chart(repository: Repository, chart: str, version: str) -> PulledChart:
    """`version` may be a range, or empty for the latest. The password is in no argument, and on no disk."""
    with tempfile.TemporaryDirectory(prefix="navarch-chart-") as folder:
        pull = _pull_oci if repository.url.startswith("oci://") else _pull_http
        try:
            await pull(repository, chart, f"--version={version}", folder)
        except HelmError as error:
            found = _UPDATE_FAILED.search(error.output)
            cause = _NOISE.sub("", " ".join(found[1].split()) if found else str(error)).replace(folder, "")
            raise NavarchError(cause) from None
        return await asyncio.to_thread(_read, Path(folder))


async def _pull_http(repository: Repository, chart: str, version: str, folder: str) -> None:
    entry = {"name": _NAME, "url": repository.url}
    entry |= {"username": repository.username, "password": repository.password}
    for name, content in _tls(repository).items():  # The entry has to name them, so they need a path.
        entry[f"{name}File"] = path = f"{folder}/{name}"
        await asyncio.to_thread(Path(path).write_bytes, content)
    env: dict[str, str | InMemory] = {
        "HELM_REPOSITORY_CONFIG": InMemory(msgspec.json.encode({"repositories": [entry]})),
        "HELM_REPOSITORY_CACHE": f"{folder}/index",
    }
    await run_helm("repo", "update", seconds=_TIMEOUT_SECONDS, env=env)
    helm, name = partial(run_helm, seconds=_TIMEOUT_SECONDS, env=env), f"{_NAME}/{chart}"

    async def versions() -> str:
        found = msgspec.json.decode(await helm("search", "repo", name, "--versions", "--devel", "-o=json"))
        listed = [entry["version"] for entry in found if entry["name"] == name]
        return f"the repository has {name_some(listed, _MAX_VERSIONS_NAMED)}" if listed else ""

    await _with_hint(helm("pull", name, version, "-d", folder), versions)


async def _pull_oci(repository: Repository, chart: str, version: str, folder: str) -> None:
    flags: list[str | InMemory] = ["--plain-http"] if repository.plain_http else []
    for name, content in _tls(repository).items():
        flags += f"--{name}-file", InMemory(content)
    auths = {}
    if repository.username or repository.password:
        login = base64.b64encode(f"{repository.username}:{repository.password}".encode()).decode()
        auths = {registry_name(repository.url): {"auth": login}}
    env = {"HELM_REGISTRY_CONFIG": InMemory(msgspec.json.encode({"auths": auths}))}
    reference = f"{repository.url.rstrip('/')}/{chart}"
    helm = partial(run_helm, seconds=_TIMEOUT_SECONDS, env=env)

    async def latest() -> str:
        """Helm has no command that lists a registry's tags."""
        found = _VERSION.search((await helm("show", "chart", reference, *flags)).decode(errors="replace"))
        return f"the registry's latest version is {found[1]}" if found else ""

    await _with_hint(helm("pull", reference, version, "-d", folder, *flags), latest)


async def _with_hint(pull: Awaitable[bytes], hint: Callable[[], Awaitable[str]]) -> None:
    """Adds to the error for a version that does not exist what there is instead."""
    try:
        await pull
    except HelmError as error:
        found = ""
        if _NO_SUCH_VERSION.search(str(error)):
            with suppress(HelmError):
                found = await hint()
        raise HelmError("; ".join(filter(None, (str(error), found))), error.output) from None


def registry_name(address: str) -> str:
    """The name under which Docker's configuration has the login for a URL or a host."""
    host = urlsplit(address if "://" in address else f"//{address}").netloc
    return _DOCKER_HUB if host in _DOCKER_HUB_HOSTS else host


def _tls(repository: Repository) -> dict[str, bytes]:
    files = {"ca": repository.ca, "cert": repository.certificate, "key": repository.key}
    return {name: content for name, content in files.items() if content}


def _read(folder: Path) -> PulledChart:
    path = next((path for path in folder.iterdir() if path.name not in _OWN_FILES), None)
    if path is None:
        raise NavarchError("Helm downloaded nothing")
    if path.stat().st_size > MAX_ARCHIVE_BYTES:
        raise NavarchError(f"its archive is larger than {MAX_ARCHIVE_BYTES // 2**20} MiB")
    archive = path.read_bytes()
    return PulledChart(archive, checked_version(archive))


def checked_version(archive: bytes) -> str:
    """The version of the chart in an archive. Raises unless it can be installed and is within the limits."""
    try:
        metadata = yaml.load(
            _metadata(archive), yaml.BaseLoader
        )  # Every scalar stays a string, as 1.10 must.
    except (tarfile.TarError, EOFError, OSError, zlib.error):
        raise NavarchError("what the repository sent is not a chart's archive") from None
    except (yaml.YAMLError, RecursionError):
        raise NavarchError("its Chart.yaml is not valid YAML") from None
    if not isinstance(metadata, dict) or not isinstance(version := metadata.get("version"), str):
        raise NavarchError("its archive has no Chart.yaml with a version")
    if metadata.get("type") == "library":
        raise NavarchError("it is a library chart, which cannot be installed")
    return version


def _metadata(archive: bytes) -> bytes:
    """Chart.yaml. Sizes are checked from the headers, before anything is unpacked."""
    metadata, size = b"", 0
    # Helm's gzip header has an extra field, which tarfile's own stream reader cannot skip.
    with tarfile.open(fileobj=gzip.GzipFile(fileobj=io.BytesIO(archive)), mode="r|") as files:
        for count, entry in enumerate(files):
            if (size := size + entry.size) > MAX_UNPACKED_BYTES:
                raise NavarchError(f"it unpacks to more than {MAX_UNPACKED_BYTES // 2**20} MiB")
            if count >= _MAX_FILES:
                raise NavarchError(f"it has more than {_MAX_FILES} files")
            if entry.isfile() and entry.name.partition("/")[2] == "Chart.yaml":
                content = files.extractfile(entry)
                metadata = content.read(_MAX_METADATA_BYTES) if content else b""
    return metadata
