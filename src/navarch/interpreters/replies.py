"""A cache of what scripts and webhooks have answered, by a hash of what they were asked."""

import threading
from collections import OrderedDict

_MAX_BYTES = 4 * 2**20
_ENTRY_BYTES = 200


class ReplyCache:
    """Keeps the replies that were used last, within a limit. Safe to use from many threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._replies: OrderedDict[bytes, bytes] = OrderedDict()
        self._size = 0

    def get(self, key: bytes) -> bytes | None:
        with self._lock:
            if key in self._replies:
                self._replies.move_to_end(key)
            return self._replies.get(key)

    def put(self, key: bytes, reply: bytes) -> None:
        with self._lock:
            if key not in self._replies:
                self._replies[key] = reply
                self._size += _ENTRY_BYTES + len(reply)
            while self._size > _MAX_BYTES:
                self._size -= _ENTRY_BYTES + len(self._replies.popitem(last=False)[1])
