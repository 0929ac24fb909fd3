"""The Kubernetes programs: from a folder that the user names, or from conda-forge."""

import hashlib
import os
import platform
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import AsyncFileLock
from platformdirs import user_cache_path
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, SpinnerColumn, TextColumn

from navarch.errors import NavarchError

PACKAGES = ("kubernetes-server==1.34.3", "kubernetes-client==1.34.3", "etcd==3.4.16")
PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl")
PLATFORMS = {
    ("Linux", "x86_64"): "linux-64",
    ("Linux", "aarch64"): "linux-aarch64",
    ("Darwin", "x86_64"): "osx-64",
    ("Darwin", "arm64"): "osx-arm64",
}
WAY_OUT = f"name a folder that holds {', '.join(PROGRAMS)} with --binaries"


async def find_binaries(folder: Path | None = None) -> Path:
    """The folder with all of PROGRAMS: the given one, or else the cache's."""
    folder = folder or await install_packages(PACKAGES)
    if missing := [name for name in PROGRAMS if not shutil.which(folder / name)]:
        raise NavarchError(f"{folder} has no executable {', '.join(missing)}")
    return folder


async def install_packages(specs: Sequence[str]) -> Path:
    """Install conda-forge packages into the user's cache, once, and return their `bin` folder."""
    subdir = conda_platform(platform.system(), platform.machine())
    digest = hashlib.sha256(" ".join(specs).encode()).hexdigest()[:12]
    prefix = user_cache_path("navarch") / f"{subdir}-{digest}"
    finished = prefix / "installed"
    if not finished.exists():
        prefix.parent.mkdir(parents=True, exist_ok=True)
        async with AsyncFileLock(f"{prefix}.lock"):
            if not finished.exists():
                shutil.rmtree(prefix, ignore_errors=True)  # What an interrupted install left.
                await _download(specs, subdir, prefix)
                finished.write_text("".join(f"{spec}\n" for spec in specs))
    return prefix / "bin"


def conda_platform(system: str, machine: str) -> str:
    if (system, machine) not in PLATFORMS:
        raise NavarchError(f"Kubernetes cannot be installed on {system} {machine}; {WAY_OUT}")
    return PLATFORMS[system, machine]


async def _download(specs: Sequence[str], subdir: str, prefix: Path) -> None:
    # Only the first use pays for this import.
    from rattler import Subdir, VirtualPackage, exceptions, install, solve

    try:
        with _progress_bar() as bar:
            platforms = [Subdir(subdir), Subdir("noarch")]
            records = await solve(
                ["conda-forge"], specs, platforms=platforms, virtual_packages=VirtualPackage.detect()
            )
            bar.expect({record.name.normalized: record.size or 0 for record in records})
            await install(records, os.fspath(prefix), reporter=bar)  # type: ignore[arg-type]
    except exceptions.SolverError as error:
        raise NavarchError(f"conda-forge has no {', '.join(specs)} for {subdir}; {WAY_OUT}") from error
    except (exceptions.GatewayError, exceptions.FetchRepoDataError, exceptions.InstallerError) as error:
        cause = " ".join(str(error).split())
        raise NavarchError(
            f"cannot download Kubernetes from conda-forge ({cause}). Check the network, or {WAY_OUT}"
        ) from error


class _DownloadBar:
    """One bar for all packages. Rattler calls the `on_` methods, and passes back what they return."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._task = progress.add_task("Installing from conda-forge", total=None)
        self._sizes: dict[str, int] = {}
        self._names: dict[int, str] = {}
        self._received: dict[int, int] = {}

    def expect(self, sizes: dict[str, int]) -> None:
        self._sizes = sizes
        self._progress.update(self._task, total=sum(sizes.values()))

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        self._names[operation] = package_name
        return operation

    def on_download_start(self, operation: int) -> int:
        return operation

    def on_download_progress(self, operation: int, received: int, _total: int | None) -> None:
        self._advance(operation, received)

    def on_populate_cache_complete(self, operation: int) -> None:
        self._advance(operation, self._sizes[self._names[operation]])

    def _advance(self, operation: int, received: int) -> None:
        self._received[operation] = received
        self._progress.update(self._task, completed=sum(self._received.values()))


@contextmanager
def _progress_bar() -> Iterator[_DownloadBar]:
    columns = SpinnerColumn(), TextColumn("{task.description}"), BarColumn(), DownloadColumn()
    with Progress(*columns, console=Console(stderr=True)) as progress:
        yield _DownloadBar(progress)
