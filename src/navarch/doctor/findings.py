"""What a check found."""

from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct

HUB = "the hub"
"""The subject that is not a cluster. No cluster's name has a space."""


class Check(StrEnum):
    CONNECTIONS = "connections"
    PERMISSIONS = "permissions"
    VERSIONS = "versions"
    CERTIFICATES = "certificates"
    SNAPSHOTS = "snapshots"
    ORPHANS = "orphans"


class Severity(StrEnum):
    OK = "ok"
    WARNING = "warning"
    """The fleet works, but something needs attention or could not be checked."""
    FAILURE = "failure"

    @property
    def exit_code(self) -> int:
        return list(Severity).index(self)


class Finding(Struct, frozen=True):
    check: Check
    subject: str
    severity: Severity
    message: str
    advice: str = ""


def worst(findings: Iterable[Finding]) -> Severity:
    return max((each.severity for each in findings), key=lambda each: each.exit_code, default=Severity.OK)
