"""Asks again for copies whose name another hub has taken. No watch tells when that hub lets go."""

import asyncio

from msgspec.structs import replace

from navarch.api.delivery import OTHER_HUB
from navarch.hub.dispatch import Dispatch
from navarch.objects.identity import Key

_ROUND_SECONDS = 2.0
_MOST_PER_SECOND = 50


class Rivals:
    def __init__(self, dispatch: Dispatch) -> None:
        self._dispatch = dispatch
        self._contested: set[Key] = set()
        self._any = asyncio.Event()
        dispatch.reported.connect(self._reported)

    async def run(self) -> None:
        while await self._any.wait():
            await asyncio.sleep(_ROUND_SECONDS)
            for key in list(self._contested):
                if not (clusters := self._blocked(key)):
                    self._contested.discard(key)
                    continue
                given = {name: self._dispatch.intents(key)[name] for name in clusters}
                # Only the second is carried, so an agent has nothing new to store.
                self._dispatch.send(key, {name: replace(each, nudge=True) for name, each in given.items()})
                self._dispatch.send(key, given)
                await asyncio.sleep(len(clusters) / _MOST_PER_SECOND)
            if not self._contested:
                self._any.clear()

    def _reported(self, key: Key) -> None:
        if self._blocked(key):
            self._contested.add(key)
            self._any.set()

    def _blocked(self, key: Key) -> list[str]:
        return [
            name for name, report in self._dispatch.reports(key).items() if report.error.startswith(OTHER_HUB)
        ]
