"""Hides what a chart's templates make of values from Secrets, in Helm's errors. Pure.

A template can encode, hash or cut a value, so no search finds it. Helm is therefore run again with stand-ins
for those values, and only what that run has too is shown.
"""

import re
import string
import zlib
from collections.abc import Callable, Iterable, Iterator, Set
from itertools import groupby
from typing import Any

from navarch.api.helm import HOOK, HelmReleaseSpec, as_secret
from navarch.interpreters.masking import MASK
from navarch.objects.identity import Obj, clone
from navarch.objects.pointers import dig, parse_pointer, put

_STAND_IN = "standin0standin0"
_WORD = re.compile(r"\w+")
_TOKEN = re.compile(r"""[^\s"']+""")
_ESCAPED_SPACE = re.compile(r"\\[nrt]")
_PLACE = re.compile(r"[\w./-]+/templates/[\w./-]+(:\d+){0,2}")
_HIDDEN = "Helm's message is hidden, since it depends on values from a Secret"
_ALPHABETS = (string.ascii_lowercase, string.ascii_uppercase, string.digits, "!#%&*+-.=?@^_~")
_SHIFT = str.maketrans("".join(_ALPHABETS), "".join(letters[1:] + letters[0] for letters in _ALPHABETS))
_MAX_SEARCHED_BYTES = 16 * 2**20
_FIXED_WORDS = """
    CRDs Kubernetes a already and another annotation are at be build building by cannot chart cluster continue
    current deployed does don ensure error errors exists failed first following for forbidden found from get
    got has have helm imported in information install installed into invalid io is key kind kubernetes label
    managed manifest mapping match matches meet meta metadata missing must name namespace new no not object
    objects of operation ownership pattern progress property release releases resource rollback s schema
    server set sh specifications t the to unable unknown unreachable update upgrade validation value values
    version want with
"""
"""Those of Helm's and Kubernetes' messages from before an object is written."""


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


def shifted(value: Any) -> Any:
    """Another string or number of the same form, so that a chart takes it in the place of a secret one."""
    if isinstance(value, str):
        return "".join(char.translate(_SHIFT) if char.isascii() else chr(ord(char) ^ 1) for char in value)
    return value + 1


def with_stand_ins(values: Obj, pointers: Iterable[str]) -> Obj:
    """The values with nothing left of the secret ones but their types."""
    return with_secrets_changed(values, pointers, lambda value: _STAND_IN if isinstance(value, str) else 1)


def public_words(archive: bytes, spec: HelmReleaseSpec, name: str, looked_up: Iterable[str] = ()) -> set[str]:
    """The words of a chart's files, its plain values and fixed messages, less those of secret values."""
    files = zlib.decompressobj(wbits=31).decompress(archive, _MAX_SEARCHED_BYTES).decode(errors="replace")
    values, secret = (
        with_stand_ins(spec.values, spec.secret_values),
        as_secret(spec.values, spec.secret_values),
    )
    known = words_in([files, values, name, spec.target_namespace, _FIXED_WORDS])
    return known - words_in([*secret["stringData"].values(), *looked_up])


def shared_part(error: str, error_with_stand_ins: str, public: Set[str] = frozenset()) -> str:
    """An error from before any object was written, with only what the stand-ins' error has too.

    A template's error is only a place, unless the stand-ins fail there too. Others keep their `public` words.
    """
    place, other = _PLACE.search(error), _PLACE.search(error_with_stand_ins)
    if place and place[0] != (other and other[0]):
        return f"it fails at {place[0]}; {_HIDDEN}"
    shared = set(error_with_stand_ins.split() if place or not other else ())

    def is_shown(token: str) -> bool:
        words = words_in(token)
        return token in shared or (not place and bool(words) and words <= public)

    runs = groupby(error.split(), key=is_shown)
    text = " ".join(token for shown, tokens in runs for token in (tokens if shown else [MASK]))
    return _HIDDEN if text == MASK else text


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
    names = (("kind",), ("metadata", "name"), ("metadata", "namespace"), ("metadata", "annotations", HOOK))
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
