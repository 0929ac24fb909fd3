"""Keys that wait their turn, in a line for each namespace."""

from collections import OrderedDict
from collections.abc import Hashable, Iterator
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)


def namespace_of(key: Hashable) -> str:
    """The last field but one of a tuple, as of a Key or a Name. Any other key counts as cluster-scoped."""
    namespace = key[-2] if isinstance(key, tuple) and len(key) >= 2 else ""
    return namespace if isinstance(namespace, str) else ""


class FairSet(Generic[K]):
    """Keeps each namespace's keys in the order in which they came, and the namespaces in rotation."""

    def __init__(self) -> None:
        self.lines: OrderedDict[str, OrderedDict[K, None]] = OrderedDict()
        """By namespace, the next one first. No line is empty."""
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def __contains__(self, key: K) -> bool:
        return key in self.lines.get(namespace_of(key), ())

    def __iter__(self) -> Iterator[K]:
        return (key for line in self.lines.values() for key in line)

    def add(self, key: K) -> None:
        if (line := self.lines.get(namespace := namespace_of(key))) is None:
            line = self.lines[namespace] = OrderedDict()
        self._count += key not in line
        line[key] = None

    def discard(self, key: K) -> None:
        if (line := self.lines.get(namespace := namespace_of(key))) and key in line:
            del line[key]
            self._count -= 1
            if not line:
                del self.lines[namespace]

    def pop(self, namespace: str, *, rotate: bool = True) -> K:
        """Takes the namespace's first key, and with `rotate` sends its other keys to the back."""
        key = next(iter(self.lines[namespace]))
        if rotate:
            self.lines.move_to_end(namespace)
        self.discard(key)
        return key

    def clear(self) -> None:
        self.lines.clear()
        self._count = 0
