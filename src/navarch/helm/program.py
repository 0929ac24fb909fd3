"""Runs Helm as a child process that shares nothing with the user's own Helm, and dies with its parent."""

import asyncio
import contextlib
import fcntl
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO

from navarch.errors import NavarchError

_MAX_OUTPUT_BYTES = 64 * 2**20
_INHERITED = ("PATH", "SSL_CERT_FILE", "SSL_CERT_DIR", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
_TUNING = ("GOMAXPROCS", "GOGC", "GOMEMLIMIT")
_DEFAULT_TUNING = {"GOMAXPROCS": "1", "GOGC": "200"}
"""Many Helms run at once. This saves a fifth of their CPU time, for a heap half as large again."""
_checked: set[str] = set()
"""The programs that are known to be Helm 4."""


class HelmError(NavarchError):
    """Helm failed. The message is Helm's own, and may quote values."""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(message)
        self.output = output
        """What Helm printed, which is where some commands give the cause."""


@dataclass(frozen=True)
class InMemory:
    """Stands for the path of a file with this content. On Linux the file is on no disk."""

    content: bytes = field(repr=False)


async def run_helm(
    *arguments: str | InMemory, seconds: float, env: Mapping[str, str | InMemory] | None = None
) -> bytes:
    """Returns what Helm prints. It is killed after `seconds`, or when the caller is cancelled.

    Helm gets an empty home and no kubeconfig, so it reaches only what `arguments` and `env` name.
    """
    if (program := shutil.which("helm")) is None:
        raise NavarchError("charts need Helm 4, and there is no helm on the PATH")
    if program not in _checked:
        version = (await _run(program, ("version", "--template={{.Version}}"), {}, seconds)).decode()
        if not version.startswith("v4."):
            raise NavarchError(f"charts need Helm 4, and {program} is {version[:40]}")
        _checked.add(program)
    return await _run(program, arguments, env or {}, seconds)


async def _run(
    program: str, arguments: tuple[str | InMemory, ...], env: Mapping[str, str | InMemory], seconds: float
) -> bytes:
    with contextlib.ExitStack() as stack:
        home = stack.enter_context(tempfile.TemporaryDirectory(prefix="navarch-helm-"))
        files = _Files(home, stack)
        command = [files.resolve(argument) for argument in arguments]
        variables = _environment(home) | {name: files.resolve(value) for name, value in env.items()}
        process = stack.enter_context(_started([program, *command], home, variables, files.descriptors))
        try:
            async with asyncio.timeout(seconds):
                output, errors = await asyncio.gather(_read(process.stdout), _read(process.stderr))
                await asyncio.to_thread(process.wait)
        except TimeoutError:
            raise HelmError(f"Helm did not finish in {seconds:g} s") from None
    if process.returncode:
        cause = _cause(errors.decode(errors="replace")) or f"Helm ended with {process.returncode}"
        raise HelmError(cause, output.decode(errors="replace"))
    return output


class _Files:
    """The files of one run."""

    def __init__(self, home: str, stack: contextlib.ExitStack) -> None:
        self._home, self._stack = home, stack
        self.descriptors: list[int] = []

    def resolve(self, value: str | InMemory) -> str:
        if isinstance(value, str):
            return value
        if sys.platform == "linux":
            descriptor = os.memfd_create("helm")
            path = f"/dev/fd/{descriptor}"
        else:
            descriptor, path = tempfile.mkstemp(dir=self._home)
        self._stack.callback(os.close, descriptor)
        self.descriptors.append(descriptor)
        Path(path).write_bytes(value.content)
        return path


def _environment(home: str) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name.upper() in _INHERITED + _TUNING}
    # Without a kubeconfig, Helm would try localhost:8080.
    nowhere = {"KUBECONFIG": os.devnull, "KUBERNETES_MASTER": "http://no-cluster.invalid"}
    return _DEFAULT_TUNING | inherited | nowhere | {"HOME": home, "TMPDIR": home, "HELM_NO_PLUGINS": "1"}


@contextlib.contextmanager
def _started(
    command: list[str], home: str, env: Mapping[str, str], descriptors: list[int]
) -> Iterator[subprocess.Popen[bytes]]:
    """A child that is killed when the block ends, and on Linux when this process does, however that happens.

    For that it holds a pipe, whose closing sends it SIGKILL. The event loop's own way to start a process
    forks, which costs a large hub more than Helm's own start.
    """
    held, ours = os.pipe()
    with os.fdopen(held, "rb"), os.fdopen(ours, "wb"):
        try:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=home,
                env=env,
                pass_fds=(held, *descriptors),
                start_new_session=True,  # Helm would answer a terminal's interrupt by rolling back.
            )
        except OSError as error:
            raise NavarchError(f"cannot run {command[0]}: {error.strerror}") from None
        try:
            if sys.platform == "linux":
                fcntl.fcntl(held, fcntl.F_SETOWN, process.pid)
                fcntl.fcntl(held, fcntl.F_SETSIG, signal.SIGKILL)
                fcntl.fcntl(held, fcntl.F_SETFL, os.O_ASYNC)
            yield process
        finally:
            process.kill()
            process.wait()


async def _read(pipe: IO[bytes] | None) -> bytes:
    stream, data = asyncio.StreamReader(), bytearray()
    protocol = partial(asyncio.StreamReaderProtocol, stream)
    transport, _ = await asyncio.get_running_loop().connect_read_pipe(protocol, pipe)
    with contextlib.closing(transport):
        while chunk := await stream.read(2**16):
            data += chunk
            if len(data) > _MAX_OUTPUT_BYTES:
                raise HelmError(f"Helm printed more than {_MAX_OUTPUT_BYTES // 2**20} MiB")
    return bytes(data)


def _cause(errors: str) -> str:
    """Helm's error on one line, without the warnings before it and the advice after it."""
    _, found, cause = f"\n{errors}".partition("\nError: ")
    return " ".join((cause if found else errors).partition("Use --debug flag")[0].split())
