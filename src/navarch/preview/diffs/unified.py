"""Unified diffs of lines, at a cost that is close to linear. Pure.

difflib alone is quadratic or worse. So, as in a patience diff, lines that occur once on both sides are paired
first, and difflib gets only the small gaps between them.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import Match, SequenceMatcher

_MAX_GAP_AREA = 4096
"""The lines of one side times those of the other. In a larger gap, lines are paired by their position."""


def unified_diff(old: Sequence[str], new: Sequence[str]) -> str:
    """The hunks that turn one list of lines into the other, with three lines of context."""
    lines = []
    for hunk in _Matcher(old, new).get_grouped_opcodes():
        lines.append(f"@@ -{_range(hunk[0][1], hunk[-1][2])} +{_range(hunk[0][3], hunk[-1][4])} @@\n")
        for operation, old_start, old_end, new_start, new_end in hunk:
            if operation == "equal":
                lines.append(_signed(" ", old[old_start:old_end]))
            else:
                lines += _signed("-", old[old_start:old_end]), _signed("+", new[new_start:new_end])
    return "".join(lines)


def _signed(sign: str, lines: Sequence[str]) -> str:
    return sign + f"\n{sign}".join(lines) + "\n" if lines else ""


def _range(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"


class _Matcher(SequenceMatcher[str]):
    """Gives difflib the matching blocks, which it groups into hunks."""

    def __init__(self, old: Sequence[str], new: Sequence[str]) -> None:
        super().__init__()
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[Match]:
        blocks: list[Match] = []
        for a, b, size in _matches(self._old, self._new, anchor=True):
            if blocks and (last := blocks[-1]).a + last.size == a and last.b + last.size == b:
                blocks[-1] = Match(last.a, last.b, last.size + size)
            elif size:
                blocks.append(Match(a, b, size))
        return [*blocks, Match(len(self._old), len(self._new), 0)]


def _matches(old: Sequence[str], new: Sequence[str], *, anchor: bool) -> Iterator[tuple[int, int, int]]:
    """Runs of equal lines, in order: the start on each side, and the length."""
    head = _common_length(old, new)
    tail = _common_length(old[head:][::-1], new[head:][::-1])
    left, right = old[head : len(old) - tail], new[head : len(new) - tail]
    if len(left) * len(right) <= _MAX_GAP_AREA:
        inner: Iterator[tuple[int, int, int]] = iter(_small_gap(left, right))
    elif anchor:
        inner = _around_anchors(left, right)
    else:
        inner = ((at, at, 1) for at, pair in enumerate(zip(left, right, strict=False)) if pair[0] == pair[1])
    yield 0, 0, head
    yield from ((head + a, head + b, size) for a, b, size in inner)
    yield len(old) - tail, len(new) - tail, tail


def _small_gap(old: Sequence[str], new: Sequence[str]) -> list[Match]:
    return [] if set(old).isdisjoint(new) else SequenceMatcher(None, old, new, False).get_matching_blocks()


def _common_length(old: Sequence[str], new: Sequence[str]) -> int:
    differing = (at for at, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1])
    return next(differing, min(len(old), len(new)))


def _around_anchors(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[int, int, int]]:
    start_a = start_b = run = 0
    for a, b in [*_anchors(old, new), (len(old), len(new))]:
        if (a, b) != (start_a, start_b) or a == len(old):
            yield start_a - run, start_b - run, run
            run = 0
            if not set(left := old[start_a:a]).isdisjoint(right := new[start_b:b]):
                yield from ((start_a + i, start_b + j, n) for i, j, n in _matches(left, right, anchor=False))
        start_a, start_b, run = a + 1, b + 1, run + 1


def _anchors(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """The most lines that occur once on each side, and in the same order, with their positions."""
    in_old, in_new = Counter(old), Counter(new)
    position = {line: at for at, line in enumerate(new) if in_new[line] == 1}
    pairs = [(at, position[line]) for at, line in enumerate(old) if line in position and in_old[line] == 1]
    ends: list[int] = []  # The lowest position that an increasing run of each length ends on.
    lengths = []
    for _, b in pairs:
        length = bisect_left(ends, b)
        ends[length : length + 1] = [b]
        lengths.append(length)
    chosen: list[tuple[int, int]] = []
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == len(ends) - 1 - len(chosen):
            chosen.append(pair)
    return chosen[::-1]
