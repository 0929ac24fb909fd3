"""How a template fares under one BindingPolicy or Subscription, from the latest decision and reports."""

from navarch.api.compaction.ledger import copies_of
from navarch.dialects.claims import Claim
from navarch.hub.state.hub_state import HubState
from navarch.objects.clock import utc_now
from navarch.objects.identity import Key
from navarch.planner.model.results import ExpectedState
from navarch.planner.status.binding import as_stored, copy_status
from navarch.planner.status.policy import ClaimStatus


def claim_status(state: HubState, key: Key, claim: Claim) -> ClaimStatus:
    expected, binding = state.expected_states.get(key), state.bindings.of(key)
    claim_schedule = (
        next((each for each in expected.claim_schedules if each.claim == claim), None) if expected else None
    )
    if expected is None or binding is None or claim_schedule is None:
        return ClaimStatus(key=key, expected=expected or ExpectedState())
    stored = copies_of(binding.status)
    reports, now = state.dispatch.reports(key), utc_now()
    copies = {}
    for target in expected.targets:
        if (name := target.cluster) in claim_schedule.shares:
            ready = state.fleet.is_ready(name)
            item = copy_status(target, reports.get(name), stored.get(name), ready=ready, now=now)
            copies[name] = as_stored(binding, target, item)
    return ClaimStatus(key=key, expected=expected, claim_schedule=claim_schedule, copies=copies)
