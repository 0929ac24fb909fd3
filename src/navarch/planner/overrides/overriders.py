"""The seven overriders. Each changes a manifest in place, and its errors never quote a value."""

import re
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

import msgspec

from navarch.api.kinds import overrides
from navarch.errors import NavarchError
from navarch.objects.documents import dump_yaml, parse_yaml
from navarch.objects.identity import Obj
from navarch.objects.pointers import Path, dig, format_pointer, parse_pointer

_CONTAINER_LISTS = ("containers", "initContainers", "ephemeralContainers")
_TAG = re.compile(r"\w[\w.-]{0,127}", re.ASCII)
_DIGEST = re.compile(r"[A-Za-z][A-Za-z0-9_+.-]*:[0-9a-fA-F]{32,}")
_INDEX = re.compile(r"-?[0-9]{1,9}")


class Step(NamedTuple):
    """One overrider of a rule, ready to run."""

    name: str
    """The overrider's place in its rule, such as `plaintext[0]`."""
    run: Callable[[Obj], None]
    path: str = ""


def steps(overriders: overrides.Overriders) -> Iterator[Step]:
    """A rule's changes, in the order in which they are made."""
    for at, image in enumerate(overriders.image_overrider):
        path = image.predicate.path if image.predicate else ""
        yield Step(f"imageOverrider[{at}]", partial(_change_images, image), path)
    for field, lists in (("command", overriders.command_overrider), ("args", overriders.args_overrider)):
        for at, items in enumerate(lists):
            yield Step(f"{field}Overrider[{at}]", partial(_change_command, field, items))
    metadata = {"labels": overriders.labels_overrider, "annotations": overriders.annotations_overrider}
    for field, maps in metadata.items():
        for at, entries in enumerate(maps):
            yield Step(f"{field}Overrider[{at}]", partial(_change_metadata, field, entries))
    for at, embedded in enumerate(overriders.field_overrider):
        yield Step(f"fieldOverrider[{at}]", partial(_change_embedded, embedded), embedded.field_path)
    for at, plain in enumerate(overriders.plaintext):
        change = partial(patch, operator=plain.operator, pointer=plain.path, value=plain.value)
        yield Step(f"plaintext[{at}]", change, plain.path)


def _change_images(change: overrides.ImageOverrider, manifest: Obj) -> None:
    if change.predicate:
        places = [string_at(manifest, change.predicate.path)]
    else:
        places = [(container, "image") for container in _containers(manifest)]
    for parent, slot in places:
        if (image := dig(parent, str(slot))) and isinstance(image, str):
            parent[slot] = override_image(image, change)


def _change_command(field: str, change: overrides.CommandOverrider, manifest: Obj) -> None:
    for container in _containers(manifest):
        if container.get("name") != change.container_name:
            continue
        items = container.get(field) or []
        if not isinstance(items, list):
            raise NavarchError(f"{field} of container {change.container_name} is not a list")
        if change.operator == "add":
            items = [*items, *change.value]
        else:
            items = [item for item in items if item not in change.value]
        if items:
            container[field] = items
        else:
            container.pop(field, None)


def _change_metadata(field: str, change: overrides.MetadataOverrider, manifest: Obj) -> None:
    entries = manifest["metadata"][field]
    for key, value in change.value.items():
        if change.operator == "remove":
            entries.pop(key, None)
        elif change.operator == "add" or key in entries:
            entries[key] = value


def _change_embedded(change: overrides.FieldOverrider, manifest: Obj) -> None:
    parent, slot = string_at(manifest, change.field_path)
    if change.json:
        parent[slot] = msgspec.json.encode(_patched(parse_json(parent[slot]), change.json)).decode()
    if change.yaml:
        parent[slot] = dump_yaml(_patched(parse_yaml(parent[slot]), change.yaml))


def _patched(document: Any, patches: Sequence[overrides.EmbeddedPatch]) -> Any:
    for change in patches:
        try:
            patch(document, change.operator, change.sub_path, change.value)
        except NavarchError as error:
            raise NavarchError(f"subPath {change.sub_path}: {error}") from None
    return document


def parse_json(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        raise NavarchError("the string there is not valid JSON") from None


def string_at(manifest: Obj, pointer: str) -> tuple[Any, Any]:
    parent, slot = locate(manifest, pointer)
    if not isinstance(parent[slot], str):
        raise NavarchError("the value there is not a string")
    return parent, slot


def _containers(manifest: Obj) -> list[Obj]:
    is_pod = (manifest["apiVersion"], manifest["kind"]) == ("v1", "Pod")
    templates = [manifest] if is_pod else list(_templates(manifest))
    lists = (dig(template, "spec", name) for template in templates for name in _CONTAINER_LISTS)
    return [item for items in lists if isinstance(items, list) for item in items if isinstance(item, dict)]


def _templates(value: Any) -> Iterator[Any]:
    """Every field that is named as a template, at any depth: CronJobs and many custom kinds nest theirs."""
    if isinstance(value, list):
        for item in value:
            yield from _templates(item)
    elif isinstance(value, dict):
        for key, child in value.items():
            if key.endswith(("template", "Template")):
                yield child
            yield from _templates(child)


class _Image(NamedTuple):
    registry: str
    repository: str
    tag: str
    digest: str

    @classmethod
    def parse(cls, text: str) -> "_Image":
        name, _, digest = text.partition("@")
        registry, slash, rest = name.partition("/")
        if not (slash and ("." in registry or ":" in registry or registry == "localhost")):
            registry, rest = "", name
        repository, _, tag = rest.partition(":")
        return cls(registry, repository, tag, digest)

    def __str__(self) -> str:
        name = f"{self.registry}/{self.repository}" if self.registry else self.repository
        return name + (f":{self.tag}" if self.tag else "") + (f"@{self.digest}" if self.digest else "")


def override_image(text: str, change: overrides.ImageOverrider) -> str:
    """Change one component of an image reference. Neither docker.io nor latest is implied."""
    image = _Image.parse(text)

    def changed(part: str) -> str:
        return {"add": part + change.value, "replace": change.value, "remove": ""}[change.operator]

    if change.component == "Registry":
        image = image._replace(registry=changed(image.registry))
    elif change.component == "Repository":
        image = image._replace(repository=changed(image.repository))
    elif change.operator == "remove":
        image = image._replace(tag="", digest="")
    else:
        image = _with_version(image, changed(image.tag or image.digest))
    if not image.repository:
        raise NavarchError("the image would have no repository")
    return str(image)


def _with_version(image: _Image, version: str) -> _Image:
    """Set the tag or digest. One replaces the other, but an image with both keeps the one not given."""
    kept = image if image.tag and image.digest else image._replace(tag="", digest="")
    if _TAG.fullmatch(version):
        return kept._replace(tag=version)
    if _DIGEST.fullmatch(version):
        return kept._replace(digest=version)
    tag, _, digest = version.partition("@")
    if _TAG.fullmatch(tag) and _DIGEST.fullmatch(digest):
        return image._replace(tag=tag, digest=digest)
    return image


def patch(document: Any, operator: overrides.Operator, pointer: str, value: Any = None) -> None:
    """Make one change in place, by JSON Patch as Karmada has it: with negative list indices.

    The jsonpatch library knows no negative index, and quotes the document, perhaps a Secret, in its errors.
    """
    parent, slot = locate(document, pointer, adding=operator == "add")
    if operator == "remove":
        del parent[slot]
    elif operator == "add" and isinstance(parent, list):
        parent.insert(slot, deepcopy(value))
    else:
        parent[slot] = deepcopy(value)


def locate(document: Any, pointer: str, *, adding: bool = False) -> tuple[Any, Any]:
    """The map or list that holds what the pointer names, and the key or index within it."""
    path = parse_pointer(pointer)
    for length in range(1, len(path)):
        document = document[_slot(document, path[:length], adding=False)]
    return document, _slot(document, path, adding=adding)


def _slot(parent: Any, path: Path, *, adding: bool) -> str | int:
    step = path[-1]
    if isinstance(parent, dict):
        if adding or step in parent:
            return step
        raise NavarchError(f"{format_pointer(path)} does not exist")
    holder = format_pointer(path[:-1]) or "the document"
    if not isinstance(parent, list):
        raise NavarchError(f"{holder} is neither a map nor a list")
    places = len(parent) + adding
    if step == "-" and adding:
        return len(parent)
    if _INDEX.fullmatch(step) and -places <= int(step) < places:
        return int(step) % places
    raise NavarchError(f"{holder} is a list of length {len(parent)}, so it has no item {step!r}")
