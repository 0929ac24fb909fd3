"""Hides what a chart's templates make of values from Secrets, in Helm's errors. Pure.

A template can encode, hash or cut a value, so no search finds it. Helm is therefore run again with stand-ins
for those values, and only what that run has too is shown.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Set
from itertools import groupby
from typing import Any

from navarch.interpreters.masking import MASK
from navarch.objects.identity import Obj, clone
from navarch.objects.pointers import dig, parse_pointer, put

_STAND_IN = "standin0standin0"
_WORD = re.compile(r"\w+")
_TOKEN = re.compile(r"""[^\s"']+""")
_ESCAPED_SPACE = re.compile(r"\\[nrt]")
_PLACE = re.compile(r"[\w./-]+/templates/[\w./-]+(:\d+){0,2}")
_HOOK = "helm.sh/hook"
_HIDDEN = "Helm's message is hidden, since it depends on values from a Secret"


def with_secrets_changed(values: Obj, pointers: Iterable[str], change: Callable[[Any], Any]) -> Obj:
    """The values with each secret string and number put through `change`."""

    def changed(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: changed(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(changed, value))
        return value if value is None or isinstance(value, bool) else change(value)

    result = clone(values)
    for path in map(parse_pointer, pointers):
        put(result, path, changed(dig(result, *path)))
    return result


def with_stand_ins(values: Obj, pointers: Iterable[str]) -> Obj:
    """The values with nothing left of the secret ones but their types."""
    return with_secrets_changed(values, pointers, lambda value: _STAND_IN if isinstance(value, str) else 1)


def shared_part(error: str, error_with_stand_ins: str) -> str:
    """An error from before any object was rendered. Unless the stand-ins fail alike, it is only a place."""
    place, other = _PLACE.search(error), _PLACE.search(error_with_stand_ins)
    if not error_with_stand_ins or (place and place[0]) != (other and other[0]):
        return f"it fails at {place[0]}; {_HIDDEN}" if place else _HIDDEN
    runs = groupby(error.split(), key=set(error_with_stand_ins.split()).__contains__)
    return " ".join(word for is_shared, words in runs for word in (words if is_shared else [MASK]))


def words_in(value: Any) -> set[str]:
    """The words of all keys and scalars."""
    return {word for text in _texts(value) for word in _WORD.findall(text)}


def without_words(text: str, hidden: Set[str]) -> str:
    """The text without each run of characters, between spaces or quotes, that has one of these words."""

    def shown(token: re.Match[str]) -> str:
        words = (*_WORD.findall(token[0]), *_WORD.findall(_ESCAPED_SPACE.sub(" ", token[0])))
        return token[0] if hidden.isdisjoint(words) else MASK

    return _TOKEN.sub(shown, text)


def outlines(objects: Iterable[Obj]) -> list[Any]:
    """What a message needs to name these objects, for when no stand-ins can tell what else is safe."""
    names = (("kind",), ("metadata", "name"), ("metadata", "namespace"), ("metadata", "annotations", _HOOK))
    return [dig(obj, *path) for obj in objects for path in names]


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from map(str, value)
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)
