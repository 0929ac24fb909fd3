"""What a request to search asks for."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import msgspec

from navarch.api.gateway import CLUSTER_FIELD
from navarch.errors import NavarchError
from navarch.hub.search.watch_cache import Entry, Place
from navarch.objects.identity import GroupKind
from navarch.objects.pointers import dig
from navarch.objects.selectors import FieldTest, LabelTest, field_tests, label_tests

_PLACE_FIELDS = CLUSTER_FIELD, "metadata.namespace", "metadata.name"
_TOKEN_FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class SearchQuery:
    """The selectors and options of one list or watch request."""

    labels: list[LabelTest]
    fields: list[FieldTest]
    watch: bool
    version: int
    """Zero for the present."""
    exact: bool
    after: Place | None
    limit: int
    seconds: int
    bookmarks: bool
    initial_events: bool | None

    @classmethod
    def parse(cls, options: Mapping[str, str], kind: GroupKind, namespace: str, name: str) -> Self:
        def number(key: str) -> int:
            text = options.get(key) or "0"
            if not (text.isascii() and text.isdecimal() and len(text) < 20):
                raise NavarchError(f"{key} must be a whole number, not {text[:40]!r}")
            return int(text)

        def flag(key: str) -> bool:
            return options.get(key, "false").lower() not in ("0", "false")

        named = zip(_PLACE_FIELDS[1:], (namespace, name), strict=True)
        fields = [FieldTest(path, True, value) for path, value in named if value]
        token = options.get("continue")
        version, after = _resume(token) if token else (number("resourceVersion"), None)
        return cls(
            labels=label_tests(options.get("labelSelector", "")),
            fields=[*fields, *field_tests(options.get("fieldSelector", ""), kind, CLUSTER_FIELD)],
            watch=flag("watch"),
            version=version,
            exact=bool(token) or options.get("resourceVersionMatch") == "Exact",
            after=after,
            limit=number("limit"),
            seconds=number("timeoutSeconds"),
            bookmarks=flag("allowWatchBookmarks"),
            initial_events=flag("sendInitialEvents") if "sendInitialEvents" in options else None,
        )

    def concerns(self, cluster: str) -> bool:
        return all(test.passes(cluster) for test in self.fields if test.path == CLUSTER_FIELD)

    def selects(self, entry: Entry) -> bool:
        obj = None
        for test in self.fields:
            if test.path in _PLACE_FIELDS:
                found = entry.place[_PLACE_FIELDS.index(test.path)]
            else:
                obj = obj or msgspec.json.decode(entry.json)
                found = dig(obj, *test.path.split("."))
            if not test.passes(found):
                return False
        return all(test.passes(entry.labels) for test in self.labels)


def continue_token(version: int, after: Place) -> str:
    return base64.urlsafe_b64encode(msgspec.json.encode((_TOKEN_FORMAT, version, after))).decode()


def _resume(token: str) -> tuple[int, Place]:
    try:
        encoded = base64.urlsafe_b64decode(token)
        form, version, after = msgspec.json.decode(encoded, type=tuple[int, int, Place])
    except ValueError:
        form = None
    if form != _TOKEN_FORMAT:
        raise NavarchError("the continue token did not come from this search")
    return version, after
