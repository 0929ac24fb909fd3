"""The removals that the deletion brake has let through in the last minute, stored to outlast a restart."""

import time
from collections.abc import Mapping
from http import HTTPStatus
from typing import NamedTuple

import msgspec

from navarch.api import marks
from navarch.kube import ApiError, Client
from navarch.kube.resources import CONFIG_MAPS
from navarch.objects.pointers import dig

_NAME, _FORMAT = "navarch-brake", "1"
_WINDOW_SECONDS = 60
_MAX_STORED = 20_000


class _Passed(NamedTuple):
    at: int
    wholesale: bool


class RecentRemovals:
    """Keeps them in a ConfigMap, which it reads once."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._passed: dict[str, _Passed] | None = None

    async def read(self) -> dict[str, bool]:
        """The removals' ids, each with whether it is wholesale."""
        return {name: passed.wholesale for name, passed in (await self._current()).items()}

    async def add(self, removals: Mapping[str, bool]) -> None:
        """Stores removals, each with whether it is wholesale. Call it before they are let through."""
        now = int(time.time())
        passed = await self._current() | {name: _Passed(now, whole) for name, whole in removals.items()}
        stored = msgspec.json.encode(dict(list(passed.items())[-_MAX_STORED:])).decode()
        metadata = {"namespace": marks.SYSTEM_NAMESPACE, "name": _NAME, "labels": {marks.SYSTEM: "true"}}
        data = {"format": _FORMAT, "removals": stored}
        manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
        await self._client.apply(CONFIG_MAPS, manifest)
        self._passed = passed

    async def _current(self) -> dict[str, _Passed]:
        if self._passed is None:
            self._passed = await self._load()
        oldest = time.time() - _WINDOW_SECONDS
        return {name: passed for name, passed in self._passed.items() if passed.at >= oldest}

    async def _load(self) -> dict[str, _Passed]:
        try:
            record = await self._client.get(CONFIG_MAPS, _NAME, marks.SYSTEM_NAMESPACE)
            return msgspec.json.decode(dig(record, "data", "removals") or "{}", type=dict[str, _Passed])
        except ApiError as error:
            if error.code != HTTPStatus.FORBIDDEN:  # Someone who runs `navarch plan` may not read it.
                raise
        except msgspec.DecodeError:
            pass
        return {}
