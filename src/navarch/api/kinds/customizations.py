"""ResourceInterpreterCustomization: Lua that teaches Navarch a kind."""

from navarch.api.conditions import Condition
from navarch.api.fields import Name
from navarch.api.model import Metadata, Model
from navarch.objects.identity import GroupKind


class LuaScript(Model, frozen=True, kw_only=True):
    """One operation."""

    lua_script: str
    """Lua 5.1 that defines the operation's function."""


class Scripts(Model, frozen=True, kw_only=True):
    """The operations. Those left out keep Navarch's own behaviour."""

    retention: LuaScript | None = None
    """Retain(desired, observed) keeps what the member has set."""
    replica_resource: LuaScript | None = None
    """GetReplicas(obj) gives the replica count and what one replica needs."""
    component_resource: LuaScript | None = None
    """GetComponents(obj) gives the parts of a workload with several pod templates."""
    replica_revision: LuaScript | None = None
    """ReviseReplica(obj, replicas) writes one cluster's share."""
    status_reflection: LuaScript | None = None
    """ReflectStatus(observed) picks the status that a copy reports."""
    status_aggregation: LuaScript | None = None
    """AggregateStatus(obj, items) merges the reports into the template's status."""
    health_interpretation: LuaScript | None = None
    """InterpretHealth(observed) tells whether a copy works."""
    dependency_interpretation: LuaScript | None = None
    """GetDependencies(obj) lists what must travel with the template."""


class CustomizationTarget(Model, frozen=True, kw_only=True):
    """A kind."""

    api_version: Name
    """The group, and the version that the scripts are written for."""
    kind: Name
    """The kind."""

    @property
    def group_kind(self) -> GroupKind:
        return GroupKind.of(self.api_version, self.kind)


class CustomizationSpec(Model, frozen=True, kw_only=True):
    """A kind and its scripts."""

    target: CustomizationTarget
    """The kind."""
    customizations: Scripts
    """The scripts."""


class CustomizationStatus(Model, frozen=True, kw_only=True):
    """Whether the scripts work."""

    conditions: tuple[Condition, ...] = ()
    """Ready, which is False while a script fails."""


class Customization(Model, frozen=True, kw_only=True):
    """Teaches Navarch the replicas, dependencies, health and status of a kind, in Lua."""

    metadata: Metadata
    spec: CustomizationSpec
    """The kind and its scripts."""
    status: CustomizationStatus = CustomizationStatus()
    """Whether the scripts work."""
