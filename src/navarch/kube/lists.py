"""Reads a list as it arrives, so that a page of large objects is never in memory at once."""

from collections.abc import AsyncGenerator
from contextlib import suppress

import msgspec

from navarch.kube.client import JSON, METADATA_ONLY, PAGE_SIZE, Client, checked_page
from navarch.kube.errors import KubeError
from navarch.kube.resources import Resource
from navarch.objects.identity import Obj
from navarch.objects.nesting import decode_any_depth

_PIECE_BYTES = 128 * 2**10
_ITEMS = b'"items":['
_MAX_ATTEMPTS = 3


class ListDecoder:
    """Takes the complete items off the front of a list's JSON, as its bytes come in.

    An item is guessed to end where something follows that begins as the first item does. The guess is right
    exactly if all that comes before it decodes.
    """

    def __init__(self) -> None:
        self._pending, self._enough = bytearray(), _PIECE_BYTES

    def feed(self, chunk: bytes) -> list[Obj]:
        self._pending += chunk
        if len(self._pending) < self._enough:
            return []
        items = self._take_items()
        self._enough = max(_PIECE_BYTES, 2 * len(self._pending))
        return items

    def finish(self) -> Obj:
        """The list, with the items that `feed` has not returned."""
        return msgspec.convert(decode_any_depth(self._pending), Obj)

    def _take_items(self) -> list[Obj]:
        pending = self._pending
        if (start := pending.find(_ITEMS) + len(_ITEMS)) < len(_ITEMS):
            return []
        separator, end = b"," + pending[start : pending.find(b":", start) + 1], len(pending)
        for _ in range(_MAX_ATTEMPTS):
            if (end := pending.rfind(separator, start, end)) < 0:
                break
            with suppress(ValueError):
                items: list[Obj] = decode_any_depth(b"[" + pending[start:end] + b"]")
                del pending[start : end + 1]
                return items
        return []


async def list_in_pieces(
    client: Client, resource: Resource, namespace: str = "", *, metadata_only: bool = False
) -> AsyncGenerator[Obj, None]:
    """As `Client.pages`, in smaller pages. Only the last is sure to have the list's resourceVersion."""
    query = {"limit": str(PAGE_SIZE)}
    path, headers = resource.path(namespace), {"Accept": METADATA_ONLY if metadata_only else JSON}
    while True:
        decoder = ListDecoder()
        async with client.transport.open("GET", path, query=query, headers=headers, compress=True) as reply:
            async for chunk in reply.content.iter_any():
                if items := decoder.feed(chunk):
                    yield checked_page({"metadata": {"resourceVersion": ""}, "items": items}, resource)
        try:
            page = decoder.finish()
        except ValueError:
            raise KubeError(f"{client.server} is not a Kubernetes API server") from None
        yield checked_page(page, resource)
        if not (token := page["metadata"].get("continue")):
            return
        query["continue"] = token
