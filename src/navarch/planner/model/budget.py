"""The work budget of one decision. It is counted, so the hub and `navarch plan` draw the same line."""

import msgspec

from navarch.dialects.karmada import declared
from navarch.objects.work import BYTES_PER_UNIT, spend
from navarch.planner.model.inputs import Hold, Inputs

OVER_BUDGET = "WorkBudgetExceeded"
_BASE_UNITS, _UNITS_PER_CLUSTER = 5_000_000, 5_000


def work_budget(inputs: Inputs) -> int:
    return _BASE_UNITS + _UNITS_PER_CLUSTER * len(inputs.candidates)


def spend_on_template(inputs: Inputs) -> None:
    """Counts the passes that any decision makes over its template."""
    encoded = msgspec.json.encode(inputs.template)
    spend(len(encoded) // BYTES_PER_UNIT + 4 * encoded.count(b'{"'), "reading the template")


def over_budget(inputs: Inputs, purpose: str) -> Hold:
    return Hold(
        OVER_BUDGET,
        f"deciding it takes more than the budget of {work_budget(inputs):,} units of work, mostly for "
        f"{purpose}; it is held until it, its policies or the clusters change",
    )


def cost_factors(inputs: Inputs) -> object:
    """What a person can change to bring a decision within its budget. Reports and time are no part of it."""
    policy, spec = inputs.policy_match.policy, inputs.binding.spec if inputs.binding else None
    clusters = {
        name: (found.cluster.spec, found.cluster.metadata) for name, found in inputs.candidates.items()
    }
    return (
        inputs.template and declared(inputs.template),
        policy and (policy.spec, policy.metadata.annotations, inputs.policy_match.awaiting_activation),
        {(found.metadata.uid, found.metadata.generation) for found in inputs.overrides},
        {(found.metadata.uid, found.metadata.generation) for found in inputs.rollout_policies},
        (inputs.claims, inputs.patches, inputs.removals, dict(inputs.properties), inputs.existing_overrides),
        (inputs.closed, inputs.quota is None),
        (spec.required_by, spec.reschedule_triggered_at) if spec else ((), None),
        {name: (own, metadata.labels, metadata.annotations) for name, (own, metadata) in clusters.items()},
    )
