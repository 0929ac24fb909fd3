"""What the hub tells `navarch doctor` about itself and its members, and at which URLs."""

from datetime import datetime
from importlib.metadata import version

import msgspec

from navarch.api.gateway import PREFIX
from navarch.link import codec

HUB_ITSELF = "-"
"""Stands for the hub in a checkup's URL. No cluster can have this name."""
HUB_CHECKUP_PATH = f"{PREFIX}/clusters/{HUB_ITSELF}/checkup"


class Build(msgspec.Struct, frozen=True):
    """The release of a hub or an agent."""

    version: str
    link: str
    """The version of the link protocol."""

    @classmethod
    def own(cls) -> "Build":
        return cls(version("navarch"), str(codec.VERSION))


class Checkup(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """What the hub has found out about one member."""

    hub: Build
    agent: Build | None = None
    """The last agent that dialled this leader."""
    error: str = ""
    """Why the member could not be asked."""
    denied_verbs: tuple[str, ...] = ()
    """What the syncer's account may not do to every resource."""
    can_impersonate: bool = True
    expiries: dict[str, datetime] = {}


class HubCheckup(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """What the hub reports about itself."""

    expiries: dict[str, datetime] = {}
    """Of the leader's own credentials as `client`, and of its `gateway`."""
    chart: str = ""
    """NAMESPACE/NAME of the Helm release that runs this hub, whose renewal job should be reporting."""


def checkup_path(cluster: str) -> str:
    return f"{PREFIX}/clusters/{cluster}/checkup"
