"""Runs a long-lived program: sets up its logging, and stops it on a signal."""

import asyncio
import contextlib
import gc
import logging
import resource
import signal
import sys
from collections.abc import Coroutine
from typing import Annotated, Any, Literal

import structlog
import typer
import uvloop

from navarch.kube.runtime.memory import release_free_memory

LogLevel = Annotated[Literal["debug", "info", "warning"], typer.Option(help="The lowest level to log.")]
LogFormat = Annotated[Literal["text", "json"], typer.Option(help="json writes one object per line.")]
ProbeListen = Annotated[
    str | None,
    typer.Option(help="HOST:PORT for /healthz, /readyz and /metrics, in plain HTTP. Default: off."),
]


class _LibraryLog(logging.Handler):
    """Sends libraries' records through structlog. They would print plain text between lines of JSON."""

    def emit(self, record: logging.LogRecord) -> None:
        log, message = structlog.get_logger(library=record.name), record.getMessage()
        error = record.exc_info[1] if record.exc_info else None
        # uvloop takes these for bugs. Whoever was using the connection reports its loss.
        if isinstance(error, ConnectionError) or (error and "the handler is closed" in str(error)):
            log.debug("a connection broke", error=type(error).__name__)
        else:
            (log.error if record.levelno >= logging.ERROR else log.warning)(message, exc_info=error)


def serve(program: Coroutine[Any, Any, None], level: LogLevel, log_format: LogFormat = "text") -> None:
    as_text = structlog.dev.ConsoleRenderer(
        colors=sys.stderr.isatty(), exception_formatter=structlog.dev.plain_traceback
    )
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            # A richer traceback would print local variables, and so Secrets.
            structlog.processors.format_exc_info,
            structlog.processors.JSONRenderer() if log_format == "json" else as_text,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(logging.getLevelNamesMapping()[level.upper()]),
        logger_factory=structlog.PrintLoggerFactory(sys.stderr),
    )
    logging.basicConfig(level=logging.WARNING, handlers=[_LibraryLog()])
    _raise_file_limit()
    gc.freeze()  # What has been imported is never garbage.
    gc.set_threshold(10_000, 4, 200)  # Each collection holds the event loop, so young ones stay small.
    sys.setswitchinterval(0.001)  # The event loop waits this long for a busy thread, at each system call.
    uvloop.run(_until_signalled(program))


def _raise_file_limit() -> None:
    """Raises the limit on open files as Go's runtime does. The usual 1,024 would allow too few links."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError):  # macOS reports no hard limit, and refuses that as a soft one.
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


async def _until_signalled(program: Coroutine[Any, Any, None]) -> None:
    task = asyncio.create_task(program)
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    releasing = asyncio.create_task(release_free_memory())
    with contextlib.suppress(asyncio.CancelledError):
        await task
    releasing.cancel()
