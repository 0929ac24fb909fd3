"""Changes one component of a container image reference. Neither docker.io nor latest is implied."""

import re
from typing import NamedTuple

from navarch.api.kinds.overrides import ImageOverrider
from navarch.errors import NavarchError

_TAG = re.compile(r"\w[\w.-]{0,127}", re.ASCII)
_DIGEST = re.compile(r"[A-Za-z][A-Za-z0-9_+.-]*:[0-9a-fA-F]{32,}")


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


def override_image(text: str, change: ImageOverrider) -> str:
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
