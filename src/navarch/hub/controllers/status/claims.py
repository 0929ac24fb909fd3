"""How a template fares under one BindingPolicy or Subscription, from the latest decision and reports."""

from navarch.api.compaction.ledger import copies_of
from navarch.dialects.claims import Claim
from navarch.hub.state.hub_state import HubState
from navarch.objects.clock import utc_now
from navarch.objects.identity import Key
from navarch.planner.model.results import Outlook
from navarch.planner.status.binding import as_stored, copy_status
from navarch.planner.status.policy import Standing


def standing(state: HubState, key: Key, claim: Claim) -> Standing:
    outlook, binding = state.outlooks.get(key), state.bindings.of(key)
    allotment = next((each for each in outlook.allotments if each.claim == claim), None) if outlook else None
    if outlook is None or binding is None or allotment is None:
        return Standing(key=key, outlook=outlook or Outlook())
    stored = copies_of(binding.status)
    reports, now = state.dispatch.reports(key), utc_now()
    copies = {}
    for target in outlook.targets:
        if (name := target.cluster) in allotment.shares:
            ready = state.fleet.is_ready(name)
            item = copy_status(target, reports.get(name), stored.get(name), ready=ready, now=now)
            copies[name] = as_stored(binding, target, item)
    return Standing(key=key, outlook=outlook, allotment=allotment, copies=copies)
