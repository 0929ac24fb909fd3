"""Finds a fleet's programs: in a folder that the user names, from conda-forge, or else on PATH."""

import hashlib
import platform
import shutil
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path

from navarch.errors import NavarchError


class _Package(NamedTuple):
    pin: str
    otherwise: str
    """What will do on a platform for which the pinned version was never built."""
    programs: tuple[str, ...]
    on_linux: str
    on_macos: str


_SERVERS = "kube-apiserver", "kube-controller-manager", "kube-scheduler"
_RELEASE = "https://dl.k8s.io/v1.34.3"
_PACKAGES = (
    _Package(
        "kubernetes-server==1.34.3",
        "kubernetes-server=1.34",
        _SERVERS,
        on_linux=f"unpack {_RELEASE}/kubernetes-server-linux-{{arch}}.tar.gz",
        on_macos="clone https://github.com/kubernetes/kubernetes at v1.34.3, and run "
        f"`make WHAT='{' '.join(f'cmd/{name}' for name in _SERVERS)}'`, which builds them in _output/bin",
    ),
    _Package(
        "kubernetes-client==1.34.3",
        "kubernetes-client=1.34",
        ("kubectl",),
        on_linux=f"download {_RELEASE}/bin/linux/{{arch}}/kubectl",
        on_macos="run `brew install kubernetes-cli`",
    ),
    _Package(
        "etcd==3.4.16",
        "etcd>=3.4.16,<4",
        ("etcd",),
        on_linux="install the package etcd-server or etcd, or one of https://github.com/etcd-io/etcd/releases",
        on_macos="run `brew install etcd`",
    ),
)
PACKAGES = tuple(package.pin for package in _PACKAGES)
HELM_PACKAGE = "kubernetes-helm==4.2.0"
PROGRAMS = ("etcd", *_SERVERS, "kubectl")
PLATFORMS = {
    ("Linux", "x86_64"): "linux-64",
    ("Linux", "aarch64"): "linux-aarch64",
    ("Darwin", "x86_64"): "osx-64",
    ("Darwin", "arm64"): "osx-arm64",
}
_GO_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_ADVICE = f"name a folder that holds {', '.join(PROGRAMS)} with --binaries"


class NoPackageError(NavarchError):
    """conda-forge has no such package for this machine."""


async def find_binaries(folder: Path | None = None) -> Path:
    """The folder with all of PROGRAMS: the given one, or else one in the cache."""
    folder = folder or _relinked() or await _install_or_link()
    if missing := _missing(folder, PROGRAMS):
        raise NavarchError(f"{folder} has no executable {', '.join(missing)}")
    return folder


async def find_helm(folder: Path | None = None) -> Path | None:
    """Helm, or None if there is none to be had: a fleet needs it for HelmCharts alone.

    A user who names a folder wants no download, so the folder and PATH then come before conda-forge.
    """
    if folder and (found := _which(folder / "helm") or _which("helm")):
        return found
    try:
        return await install_packages([HELM_PACKAGE]) / "helm"
    except NavarchError:
        return _which("helm")


def installed_program(name: str) -> str | None:
    """The path of helm or one of PROGRAMS, if a local fleet has put it in the cache."""
    installed = _prefix([HELM_PACKAGE] if name == "helm" else PACKAGES) / "bin"
    return shutil.which(installed / name) or shutil.which(_links() / name)


async def install_packages(specs: Sequence[str]) -> Path:
    """Install conda-forge packages into the user's cache, once, and return their `bin` folder."""
    if not (subdir := PLATFORMS.get((platform.system(), platform.machine()))):
        raise NoPackageError(f"conda-forge has nothing for {platform.system()} {platform.machine()}")
    prefix = _prefix(specs)
    finished = prefix / "installed"
    if not finished.exists():
        from filelock import AsyncFileLock  # Imported late, since it is slow to load.

        prefix.parent.mkdir(parents=True, exist_ok=True)
        async with AsyncFileLock(f"{prefix}.lock"):
            if not finished.exists():
                shutil.rmtree(prefix, ignore_errors=True)  # What an interrupted install left.
                await _download(specs, subdir, prefix)
                finished.write_text("".join(f"{spec}\n" for spec in specs))
    return prefix / "bin"


async def _install_or_link() -> Path:
    """Installs all packages together, or else links to each program wherever it can be had."""
    with suppress(NoPackageError):
        return await install_packages(PACKAGES)
    for package in _PACKAGES:
        installed = await _install_first(package.pin, package.otherwise)
        for name in package.programs:
            _link(name, _which(installed / name if installed else name))
    if lacking := [package for package in _PACKAGES if _missing(_links(), package.programs)]:
        raise NavarchError(_what_to_install(lacking))
    return _links()


async def _install_first(*specs: str) -> Path | None:
    for spec in specs:
        with suppress(NoPackageError):
            return await install_packages([spec])
    return None


def _relinked() -> Path | None:
    """The links of an earlier run, if they are complete. Those that were found on PATH follow it."""
    for name in PROGRAMS:
        link = _links() / name
        if link.is_symlink() and not link.readlink().is_relative_to(_links().parent):
            _link(name, _which(name))
    return None if _missing(_links(), PROGRAMS) else _links()


def _link(name: str, target: Path | None) -> None:
    link = _links() / name
    if target and target != link and not (link.is_symlink() and link.readlink() == target):
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(target)


def _what_to_install(packages: Iterable[_Package]) -> str:
    system, machine = platform.system(), platform.machine()
    lines = [f"these are not on PATH, and conda-forge has none for {system} {machine}:"]
    for package in packages:
        how = package.on_macos if system == "Darwin" else package.on_linux
        names = ", ".join(_missing(_links(), package.programs))
        lines.append(f"  {names}: {how.format(arch=_GO_ARCHITECTURES.get(machine, machine))}")
    return "\n".join([*lines, f"Put them on PATH and run this again, or {_ADVICE}."])


def _missing(folder: Path, names: Iterable[str]) -> list[str]:
    return [name for name in names if not shutil.which(folder / name)]


def _which(program: str | Path) -> Path | None:
    found = shutil.which(program)
    return Path(found).absolute() if found else None


def _links() -> Path:
    return _prefix(PACKAGES).with_suffix(".links")


def _prefix(specs: Sequence[str]) -> Path:
    subdir = PLATFORMS.get((platform.system(), platform.machine()), platform.machine())
    digest = hashlib.sha256(" ".join(specs).encode()).hexdigest()[:12]
    return user_cache_path("navarch") / f"{subdir}-{digest}"


async def _download(specs: Sequence[str], subdir: str, prefix: Path) -> None:
    # Only the first use pays for this import.
    from rattler import Subdir, VirtualPackage, exceptions, install, solve

    try:
        platforms, virtual = [Subdir(subdir), Subdir("noarch")], VirtualPackage.detect()
        records = await solve(["conda-forge"], specs, platforms=platforms, virtual_packages=virtual)
        print(f"Installing {', '.join(specs)} from conda-forge", file=sys.stderr)
        await install(records, prefix, show_progress=True)
    except exceptions.SolverError as error:
        raise NoPackageError(f"conda-forge has no {', '.join(specs)} for {subdir}") from error
    except (exceptions.GatewayError, exceptions.FetchRepoDataError, exceptions.InstallerError) as error:
        cause = " ".join(str(error).split())
        raise NavarchError(
            f"cannot download Kubernetes from conda-forge ({cause}). Check the network, or {_ADVICE}"
        ) from error
