"""What each cluster's syncer is told."""

from msgspec.structs import replace

from navarch.api.bindings import BindingSpec, CopyStatus, Departure
from navarch.api.delivery import Action, Handling, Intent
from navarch.plan.handover import heir_of
from navarch.plan.rendering import Rendered
from navarch.plan.situation import Situation
from navarch.plan.status import Target


def keeping(
    situation: Situation,
    spec: BindingSpec,
    target: Target,
    handling: Handling,
    copy: Rendered | None,
    state: CopyStatus,
) -> Intent:
    key, api_version = situation.key, spec.resource.api_version
    if target.heir:
        return Intent(key=key, action=Action.RELEASE, api_version=api_version, heir=target.heir)
    if copy is None or target.hold:
        return holding(Intent(key=key, action=Action.HOLD, api_version=api_version, handling=handling))
    ended = state.finished or (
        situation.template is not None and situation.interpreter.finished(situation.template)
    )
    return Intent(
        key=situation.key,
        action=Action.APPLY,
        manifest=copy.manifest,
        api_version=copy.api_version,
        digest=copy.digest,
        handling=replace(handling, create=False) if ended else handling,
    )


def parting(situation: Situation, spec: BindingSpec, departure: Departure) -> Intent:
    """A copy that is meant for another hub is not removed, even if that hub's id is mistyped."""
    heir = heir_of(situation, departure.name)
    intent = Intent(
        key=situation.key,
        action=Action.RELEASE if departure.release or heir else Action.REMOVE,
        api_version=spec.resource.api_version,
        heir=heir if isinstance(heir, str) else "",
    )
    return holding(intent) if departure.brake else intent


def holding(intent: Intent) -> Intent:
    handling = Handling(whole_status=intent.handling.whole_status)
    return Intent(key=intent.key, action=Action.HOLD, api_version=intent.api_version, handling=handling)
