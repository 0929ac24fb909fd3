"""The options of `navarch agent`."""

from dataclasses import dataclass, field

from navarch.api import marks
from navarch.link.identity import ClusterInfo


@dataclass(frozen=True, kw_only=True)
class AgentOptions:
    """The flags of `navarch agent`, parsed."""

    hub: str
    """The URL of the hub's API server."""
    ca_hash: str
    claims: ClusterInfo
    """The cluster's id is filled in later, and so is its name if `named` is not set."""
    named: bool = True
    """If not, the name above is a prefix."""
    token: str = field(default="", repr=False)
    token_error: str = ""
    """Why the token's file could not be read. That matters only if the agent has to join."""
    ca: bytes = b""
    proxy: str = field(default="", repr=False)
    namespace: str = marks.SYSTEM_NAMESPACE
    status_frequency: float = 1.0
    report_credentials: bool = False
    report_impersonator: bool = False
    api_endpoint: str = ""
    renew_before: float | None = None
    probe_listen: tuple[str, int] | None = None

    @property
    def prefix(self) -> str:
        """The prefix of all that the agent stores, so that agents of several hubs can share a cluster."""
        return f"navarch-agent-{self.ca_hash[:10]}"

    @property
    def token_id(self) -> str:
        """The public half of the bootstrap token."""
        return self.token.partition(".")[0]
