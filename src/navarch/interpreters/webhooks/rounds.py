"""Gets the answers that a pure computation needs from webhooks, without letting it wait for them.

A question that has no answer yet is noted, and fails. The result of that round is thrown away, all its
questions are asked at once, and the computation runs again. So a slow webhook occupies no thread.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeVar

from navarch.api.webhooks.calls import WebhookResult
from navarch.errors import NavarchError

T = TypeVar("T")

_MAX_ROUNDS, _MAX_CONCURRENT = 64, 16


@dataclass
class _Questions:
    answered: dict[bytes, WebhookResult] = field(default_factory=dict)
    open: dict[bytes, Callable[[], Awaitable[WebhookResult]]] = field(default_factory=dict)
    rounds: int = 0

    async def ask(self) -> None:
        async def work() -> None:
            while self.open:
                key, ask = self.open.popitem()
                self.answered[key] = await ask()

        self.rounds += 1
        async with asyncio.TaskGroup() as tasks:
            for _ in range(min(len(self.open), _MAX_CONCURRENT)):
                tasks.create_task(work())


_questions = ContextVar[_Questions | None]("questions", default=None)
_outages = ContextVar[list[str] | None]("outages", default=None)


async def with_answers(run: Callable[[], Awaitable[T]]) -> T:
    """The outcome of the first run that leaves no question open. `run` must be safe to repeat."""
    token = _questions.set(questions := _Questions())
    try:
        while True:
            try:
                result = await run()
                if not questions.open:
                    return result
            except NavarchError:
                if not questions.open:
                    raise
            await questions.ask()
    finally:
        _questions.reset(token)


def answer_to(key: bytes, ask: Callable[[], Awaitable[WebhookResult]]) -> WebhookResult | None:
    """The answer from an earlier round. With None, `ask` will be called, and there will be another round."""
    if (questions := _questions.get()) is None:
        return WebhookResult(error="not asked, since this step cannot wait for a webhook")
    if key in questions.answered:
        return questions.answered[key]
    if questions.rounds >= _MAX_ROUNDS:
        return WebhookResult(error=f"not asked, since one step may ask only {_MAX_ROUNDS} times in a row")
    questions.open[key] = ask
    return None


@contextmanager
def noting_outages() -> Iterator[list[str]]:
    """Lists the errors of webhooks that gave no answer, also where a handler inside has caught them."""
    token = _outages.set(outages := list[str]())
    try:
        yield outages
    finally:
        _outages.reset(token)


def note_outage(message: str) -> None:
    if (outages := _outages.get()) is not None:
        outages.append(message)
