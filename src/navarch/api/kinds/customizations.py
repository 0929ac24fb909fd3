"""ResourceInterpreterCustomization: Lua scripts that interpret a kind."""

from navarch.api.conditions import Condition
from navarch.api.fields import Name
from navarch.api.model import Metadata, Model
from navarch.objects.identity import GroupKind


class LuaScript(Model, frozen=True, kw_only=True):
    """LuaScript implements one interpreter operation."""

    lua_script: str
    """Lua 5.1 source that defines the operation's function."""


class Scripts(Model, frozen=True, kw_only=True):
    """Scripts holds a script for each operation. An operation without one keeps its default behaviour."""

    retention: LuaScript | None = None
    """Script for Retain(desired, observed), which keeps fields that the member has set."""
    replica_resource: LuaScript | None = None
    """Script for GetReplicas(obj), which returns the replica count and what one replica needs."""
    component_resource: LuaScript | None = None
    """Script for GetComponents(obj), which lists the parts of a workload with several pod templates."""
    replica_revision: LuaScript | None = None
    """Script for ReviseReplica(obj, replicas), which sets the replicas of one cluster's copy."""
    status_reflection: LuaScript | None = None
    """Script for ReflectStatus(observed), which returns the status that a copy reports."""
    status_aggregation: LuaScript | None = None
    """Script for AggregateStatus(obj, items), which merges reports into the template's status."""
    health_interpretation: LuaScript | None = None
    """Script for InterpretHealth(observed), which returns whether a copy is healthy."""
    dependency_interpretation: LuaScript | None = None
    """Script for GetDependencies(obj), which lists the objects to propagate with the template."""


class CustomizationTarget(Model, frozen=True, kw_only=True):
    """CustomizationTarget is the kind that a customization applies to."""

    api_version: Name
    """API group of the kind, and the version that the scripts are written for."""
    kind: Name
    """Name of the kind."""

    @property
    def group_kind(self) -> GroupKind:
        return GroupKind.of(self.api_version, self.kind)


class CustomizationSpec(Model, frozen=True, kw_only=True):
    """CustomizationSpec describes a kind and the scripts that interpret it."""

    target: CustomizationTarget
    """Kind that the scripts apply to."""
    customizations: Scripts
    """Scripts, by operation. An operation without one keeps its default behaviour."""


class CustomizationStatus(Model, frozen=True, kw_only=True):
    """CustomizationStatus is the observed state of the scripts."""

    conditions: tuple[Condition, ...] = ()
    """Conditions of the customization: Ready, which is False while a script fails."""


class Customization(Model, frozen=True, kw_only=True):
    """ResourceInterpreterCustomization defines a kind's replicas, dependencies, health and status in Lua."""

    metadata: Metadata
    spec: CustomizationSpec
    """Kind to interpret, and its scripts."""
    status: CustomizationStatus = CustomizationStatus()
    """Observed state of the scripts."""
