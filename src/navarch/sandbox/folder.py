"""A fleet's folder: the settings that it stores, and the path of each file."""

import fcntl
import os
import random
import shutil
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from navarch.errors import NavarchError

FORMAT = 1
HUB = "hub"
RECORD_NAME = "fleet.json"
SUBFOLDERS = ("etcd", "logs", "pki", "run")
# Below the ports that the kernel hands out, so that no outgoing connection takes one while we are down.
PORTS = range(20000, 30000)


class Record(msgspec.Struct, frozen=True, kw_only=True):
    """The settings that a fleet keeps over restarts."""

    version: int
    members: int
    bare: bool
    ports: dict[str, int]
    binaries: str | None = None
    pull: int = 0
    agent_args: tuple[str, ...] = ()
    hub_args: tuple[str, ...] = ()
    joined: bool = False
    """Members are joined once, so that a restart does not undo an `unjoin`."""


class _Versioned(msgspec.Struct):
    version: int


@dataclass(frozen=True)
class FleetFolder:
    """A fleet's settings, and the paths and URLs that follow from them."""

    folder: Path
    record: Record

    @property
    def members(self) -> list[str]:
        return _member_names(self.record.members)

    @property
    def agent_members(self) -> list[str]:
        return self.members[self.record.members - self.record.pull :]

    @property
    def token(self) -> Path:
        return self.pki(HUB) / "agents.token"

    @property
    def clusters(self) -> list[str]:
        return [HUB, *self.members]

    @property
    def hub_pid(self) -> Path:
        return self.folder / "hub.pid"

    def url(self, server: str) -> str:
        return f"https://127.0.0.1:{self.record.ports[server]}"

    def kubeconfig(self, cluster: str) -> Path:
        return self.folder / f"{cluster}.kubeconfig"

    def pki(self, owner: str) -> Path:
        return self.folder / "pki" / owner

    def log(self, process: str) -> Path:
        return self.folder / "logs" / f"{process}.log"

    def save(self) -> None:
        write_private(self.folder / RECORD_NAME, msgspec.json.format(msgspec.json.encode(self.record)))

    def prepare(self) -> None:
        for name in SUBFOLDERS:
            (self.folder / name).mkdir(mode=0o700, exist_ok=True)

    def contents(self) -> list[Path]:
        """Every path that the fleet owns. The record is last, so an interrupted purge can be repeated."""
        subfolders = [self.folder / name for name in SUBFOLDERS]
        return [*subfolders, *map(self.kubeconfig, self.clusters), self.hub_pid, self.folder / RECORD_NAME]

    def purge(self) -> None:
        for path in self.contents():
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
        with suppress(OSError):  # Someone else's files keep the folder.
            self.folder.rmdir()


def is_vacant(folder: Path) -> bool:
    return not folder.exists() or not any(folder.iterdir())


def read_fleet(folder: Path) -> FleetFolder | None:
    path = folder / RECORD_NAME
    if not path.exists():
        return None
    content = path.read_bytes()
    try:
        if (version := msgspec.json.decode(content, type=_Versioned).version) != FORMAT:
            raise NavarchError(f"{path} has format {version}, and this Navarch reads format {FORMAT}")
        return FleetFolder(folder, msgspec.json.decode(content, type=Record))
    except msgspec.DecodeError as error:
        raise NavarchError(f"{path} does not describe a fleet: {error}") from error


def create_fleet(folder: Path, *, members: int, bare: bool, pull: int = 0) -> FleetFolder:
    servers = ["etcd", "etcd-peer", HUB, *_member_names(members)]
    ports = dict(zip(servers, _free_ports(), strict=False))
    fleet = FleetFolder(folder, Record(version=FORMAT, members=members, bare=bare, pull=pull, ports=ports))
    if taken := [path.name for path in fleet.contents() if os.path.lexists(path)]:
        raise NavarchError(f"{folder} is not a fleet's, yet holds {', '.join(taken)}; choose another --dir")
    fleet.save()
    return fleet


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep every other `up` and `down` out of the folder, which is made if need be."""
    with suppress(FileExistsError):
        folder.mkdir(mode=0o700, parents=True)
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise NavarchError(f"another navarch command is starting or stopping {folder}") from None
        yield
    finally:
        os.close(descriptor)


def _member_names(count: int) -> list[str]:
    return [f"member{number}" for number in range(1, count + 1)]


def _free_ports() -> Iterator[int]:
    for port in random.SystemRandom().sample(PORTS, len(PORTS)):
        with suppress(OSError):
            socket.create_server(("127.0.0.1", port)).close()
            yield port


def write_private(path: Path, content: bytes) -> None:
    """Replace a file in one step with one that only its owner can read."""
    draft = path.with_name(f".{path.name}.new")
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(content)
    draft.replace(path)
