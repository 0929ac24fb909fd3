"""The process that evaluates CEL. It starts when first needed, and is replaced if it dies."""

import asyncio
import sys
from asyncio.subprocess import PIPE, Process
from contextlib import suppress

import msgspec

from navarch.dialects.kubestellar.cel import MAX_REPLY_BYTES, Evaluation, EvaluationResult
from navarch.errors import NavarchError

_TIMEOUT_SECONDS = 120
"""The worker enforces the time limit itself. This is for one that was stopped, or never started."""


class Evaluator:
    """Sends the worker one evaluation at a time."""

    def __init__(self) -> None:
        self._process: Process | None = None
        self._lock = asyncio.Lock()

    async def evaluate(self, evaluation: Evaluation) -> EvaluationResult:
        async with self._lock:
            try:
                async with asyncio.timeout(_TIMEOUT_SECONDS):
                    reply = await self._ask(msgspec.json.encode(evaluation))
                    return msgspec.json.decode(reply, type=EvaluationResult)
            except (OSError, EOFError):
                await self.close()
                raise NavarchError("the process that evaluates CEL has ended or does not answer") from None

    async def close(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()

    async def _ask(self, request: bytes) -> bytes:
        if self._process is None or self._process.returncode is not None:
            self._process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "navarch.dialects.kubestellar.cel.worker"),
                stdin=PIPE,
                stdout=PIPE,
                limit=2 * MAX_REPLY_BYTES,
                start_new_session=True,  # Ctrl-C is for the parent.
            )
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(request + b"\n")
        return await self._process.stdout.readuntil()
