"""CronFederatedHPA: scales a template, or moves a FederatedHPA's bounds, on a schedule."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, field

from navarch.api import fields
from navarch.api.autoscaling.cron_syntax import ScheduleText, ZoneName
from navarch.api.autoscaling.references import CrossVersionObjectReference
from navarch.api.conditions import Condition
from navarch.api.model import Metadata, Model, Rule
from navarch.objects.identity import Key

SCHEDULES_READY = "Ready"
"""Condition on a CronFederatedHPA. Whether its rules can do what they say at their next ticks.

- `Scheduled`: they can. The message gives the next tick.
- `Suspended`: no rule has a next tick, since all are suspended.
- `InvalidSchedule`: a rule's schedule or time zone cannot be used. The other rules still run.
- `TargetNotFound`, `TargetNotScalable`: the target does not exist, or cannot be scaled.
- `NotAllowed`: the rules would scale something that the namespace's team may not write.
- `BoundsConflict`: a rule would put the FederatedHPA's minimum above its maximum.
- `AutoscalerConflict`: a FederatedHPA scales the same target, and will undo each tick. The ticks still run.
"""
LAST_TICK_SUCCEEDED = "LastTickSucceeded"
"""Condition on a CronFederatedHPA. Whether its latest tick took effect. An edit of the spec clears a failure.

- `Succeeded`: it did, or there was nothing to change.
- `ScaleFailed`: it did not, and is not repeated.
- `Retrying`: the hub's API server could not take the write, which is tried again.
"""

_GROUP = "autoscaling.karmada.io"
_SETS_BOUNDS = f"self.scaleTargetRef.apiVersion.startsWith('{_GROUP}/')"
_HAS_BOUNDS = "has(r.targetMinReplicas) || has(r.targetMaxReplicas)"


class CronRule(Model, frozen=True, kw_only=True):
    """CronRule sets a replica count, or an autoscaler's bounds, at each tick of a schedule."""

    name: Annotated[str, Meta(min_length=1, max_length=32)]
    """Name of the rule, unique in this object."""
    schedule: ScheduleText
    """Times of the ticks: five cron fields, such as 0 8 * * MON-FRI, or @hourly and the like."""
    time_zone: ZoneName = ""
    """IANA name of the schedule's time zone. Empty means UTC."""
    target_replicas: fields.Count | None = None
    """Replica count to give a template."""
    target_min_replicas: fields.Positive | None = None
    """Value to give a FederatedHPA's minReplicas."""
    target_max_replicas: fields.Positive | None = None
    """Value to give a FederatedHPA's maxReplicas."""
    suspend: Annotated[bool, fields.stored_default(False)] = False
    """Whether the rule is paused. The ticks that pass meanwhile are not made up."""
    successful_history_limit: Annotated[int, Meta(ge=1, le=32)] = 3
    """Number of successful executions that the status keeps."""
    failed_history_limit: Annotated[int, Meta(ge=0, le=32)] = 3
    """Number of failed executions that the status keeps."""

    rules = (
        Rule(
            "!has(self.targetMinReplicas) || !has(self.targetMaxReplicas)"
            " || self.targetMinReplicas <= self.targetMaxReplicas",
            "must be at least targetMinReplicas",
            "targetMaxReplicas",
        ),
    )


class CronFederatedHPASpec(Model, frozen=True, kw_only=True):
    """CronFederatedHPASpec describes what is scaled, and when."""

    scale_target_ref: CrossVersionObjectReference
    """Object to scale: a template whose kind has a scale subresource, or a FederatedHPA."""
    cron_rules: Annotated[tuple[CronRule, ...], fields.SHORT] = field(name="rules")
    """Rules. Of several that are due together the latest tick wins, and then the last in this list."""

    rules = (
        Rule(
            f"!{_SETS_BOUNDS} || self.scaleTargetRef.kind == 'FederatedHPA'",
            f"of the kinds in {_GROUP}, only FederatedHPA can be scaled",
            "scaleTargetRef.kind",
        ),
        Rule(
            "self.scaleTargetRef.kind != 'FederatedHPA'"
            f" || self.scaleTargetRef.apiVersion == '{_GROUP}/v1alpha1'",
            f"must be {_GROUP}/v1alpha1 for a FederatedHPA",
            "scaleTargetRef.apiVersion",
        ),
        Rule(
            "self.rules.all(r, self.rules.exists_one(other, other.name == r.name))",
            "each rule's name must be unique",
            "rules",
        ),
        Rule(
            f"{_SETS_BOUNDS} || self.rules.all(r, has(r.targetReplicas))",
            "every rule needs targetReplicas, since the target is a workload",
            "rules",
        ),
        Rule(
            f"{_SETS_BOUNDS} || !self.rules.exists(r, {_HAS_BOUNDS})",
            "targetMinReplicas and targetMaxReplicas are only for a target that is a FederatedHPA",
            "rules",
        ),
        Rule(
            f"!{_SETS_BOUNDS} || self.rules.all(r, {_HAS_BOUNDS})",
            "every rule needs targetMinReplicas or targetMaxReplicas, since the target is a FederatedHPA",
            "rules",
        ),
        Rule(
            f"!{_SETS_BOUNDS} || !self.rules.exists(r, has(r.targetReplicas))",
            "targetReplicas is only for a target that is a workload, not a FederatedHPA",
            "rules",
        ),
    )


class Execution(Model, frozen=True, kw_only=True):
    """Execution is one tick of a rule."""

    schedule_time: datetime
    """Time at which the tick was due."""
    execution_time: datetime
    """Time at which it was carried out."""


class SuccessfulExecution(Execution, frozen=True, kw_only=True):
    """SuccessfulExecution is a tick that took effect, or that a later one replaced."""

    applied_replicas: int | None = None
    """Replica count that the template was given."""
    applied_min_replicas: int | None = None
    """Value that the FederatedHPA's minReplicas was given."""
    applied_max_replicas: int | None = None
    """Value that the FederatedHPA's maxReplicas was given."""
    superseded_by: str = ""
    """Rule that was due together with this one, and whose value was applied in its place."""


class FailedExecution(Execution, frozen=True, kw_only=True):
    """FailedExecution is a tick that did not take effect."""

    message: str
    """Human-readable cause."""


class ExecutionHistory(Model, frozen=True, kw_only=True):
    """ExecutionHistory is the state of one rule."""

    rule_name: str
    """Name of the rule."""
    next_execution_time: datetime | None = None
    """First tick that has not been carried out. Unset while the rule is suspended."""
    observed_schedule: str = ""
    """Schedule and time zone that nextExecutionTime follows."""
    successful_executions: tuple[SuccessfulExecution, ...] = ()
    """Latest successful executions, newest first."""
    failed_executions: tuple[FailedExecution, ...] = ()
    """Latest failed executions, newest first."""


class PendingWrite(Model, frozen=True, kw_only=True):
    """PendingWrite is recorded before the target is written, so that the next hub can tell whether it was."""

    time: datetime
    """Time up to which the write covers the ticks."""
    uid: str
    """UID of the target."""
    generation: int
    """Generation of the target before the write."""
    before: dict[str, int] = {}
    """Counts of the target before the write, by field name."""
    after: dict[str, int] = {}
    """Counts of the target after the write, by field name."""


class CronFederatedHPAStatus(Model, frozen=True, kw_only=True):
    """CronFederatedHPAStatus is what the rules have done, and when they are next due."""

    observed_generation: int | None = None
    """Generation of the object that the status describes."""
    execution_histories: tuple[ExecutionHistory, ...] = ()
    """State of each rule, in the order of the spec."""
    conditions: tuple[Condition, ...] = ()
    """Conditions: Ready and LastTickSucceeded."""
    pending_write: PendingWrite | None = None
    """Write to the target that is under way."""


class CronFederatedHPA(Model, frozen=True, kw_only=True):
    """CronFederatedHPA scales a template, or sets a FederatedHPA's bounds, on a schedule."""

    metadata: Metadata
    spec: CronFederatedHPASpec
    """Target and rules."""
    status: CronFederatedHPAStatus = CronFederatedHPAStatus()
    """Past and next ticks."""

    @property
    def target(self) -> Key:
        return self.spec.scale_target_ref.key(self.metadata.namespace)

    def history_of(self, rule: CronRule) -> ExecutionHistory:
        named = (history for history in self.status.execution_histories if history.rule_name == rule.name)
        return next(named, ExecutionHistory(rule_name=rule.name))
