"""When a decision must be made again although no object on the hub has changed.

A feature whose next step hangs on its own binding write, or on a report, adds its test here. Without
one it stalls in silence.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from navarch.api.delivery import Intent, Report
from navarch.api.kinds.bindings import Binding, BindingSpec
from navarch.interpreters.references import is_autoscaler
from navarch.planner.model.inputs import Inputs
from navarch.planner.model.workloads import CRON_JOB


class Requeue(NamedTuple):
    """What, besides `Decision.wake_at`, calls for the next decision about a template."""

    at_once: bool = False
    """Storing the binding makes the next step possible."""
    poll: bool = False
    """A template of the same name waits to take over the binding."""
    on_any_report: bool = False

    def on_reports(self, reports: Iterable[Report]) -> bool:
        """Whether these reports can change the decision. Most reports only change status."""
        return self.on_any_report or any(report.finished for report in reports)


def requeue_for(inputs: Inputs, binding: Binding, intents: Mapping[str, Intent]) -> Requeue:
    return Requeue(
        at_once=_has_next_step(inputs, binding, intents),
        poll=inputs.template is None and not inputs.hold and inputs.name_in_use,
        on_any_report=_awaits_reports(binding.spec),
    )


def _has_next_step(inputs: Inputs, binding: Binding, intents: Mapping[str, Intent]) -> bool:
    stored, spec, match = inputs.binding, binding.spec, inputs.policy_match
    if stored and spec.job != stored.spec.job:
        return True  # A copy that has stopped sends no further report.
    if stored and spec.kept_shares != stored.spec.kept_shares:
        return True  # These intents were rendered with the old shares.
    is_activated = match.activation_mark and not match.awaiting_activation
    may_go_on = (
        is_activated  # The Lazy policy is active now, so its mark can go.
        or not intents  # The binding may have nothing left to record.
        or spec.rollout  # A wave whose copies do not change will send no report.
    )
    return bool(may_go_on) and binding != stored


def _awaits_reports(spec: BindingSpec) -> bool:
    return bool(
        spec.leaving
        or spec.retained
        or spec.kept_shares
        or spec.rollout
        or spec.graceful_eviction_tasks
        or any(use.propagate or use.pinned for use in spec.dependencies)
        or (spec.dependencies and spec.resource.key.group_kind == CRON_JOB)
        or spec.failover
        or is_autoscaler(spec.resource.key.group_kind)
        or (spec.job and any(part.phase for part in spec.job.parts))
    )
