"""What a simulated decision would do to the copy that a member really has."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec.structs import replace

from navarch.api import marks
from navarch.api.delivery import Action, Intent
from navarch.api.helm import HELM_CHART
from navarch.errors import NavarchError
from navarch.interpreters.interpreter import Interpreter, run_interpreter
from navarch.interpreters.masking import Mask
from navarch.kube.runtime.queue import gather_bounded
from navarch.member.contents import is_container
from navarch.member.copies import Copy, CopyMemory
from navarch.member.failures import ConflictingObjectError, describe
from navarch.member.karmada_takeover import KarmadaAccess, is_karmadas
from navarch.member.ownership import owner_of
from navarch.objects.identity import SECRET, SERVER_SET, Key, Obj, annotations_of
from navarch.objects.pointers import dig
from navarch.preview.changes import CONTAINER_NOTE, Change, Replicas, Verb
from navarch.preview.diffs.objects import diff
from navarch.preview.plan import in_order
from navarch.recovery.charts import effect_on_release
from navarch.recovery.inventory import MAX_CONCURRENT, MemberInventory
from navarch.simulator.outcomes import Outcome, PredictedCopy
from navarch.simulator.simulation import Simulation


@dataclass
class Effects:
    """What the decisions would do to all members."""

    changes: list[Change] = field(default_factory=list)
    held: list[Change] = field(default_factory=list)
    """What is wanted, but would not happen."""
    unchanged: int = 0
    """Copies that stay as they are, but for the hub's marks."""
    warnings: set[str] = field(default_factory=set)


async def effects_of(
    outcomes: Mapping[Key, Outcome], members: Mapping[str, MemberInventory], simulation: Simulation
) -> Effects:
    effects = Effects()

    async def on_member(cluster: str) -> None:
        member = _MemberComparison(cluster, members[cluster], simulation, effects, outcomes)
        copies = (outcome.copies[cluster] for outcome in outcomes.values() if cluster in outcome.copies)
        await gather_bounded(member.compare, copies, MAX_CONCURRENT)

    await gather_bounded(on_member, members, MAX_CONCURRENT)
    effects.changes, effects.held = in_order(effects.changes), in_order(effects.held)
    return effects


class _MemberComparison:
    def __init__(
        self,
        name: str,
        member: MemberInventory,
        simulation: Simulation,
        effects: Effects,
        outcomes: Mapping[Key, Outcome],
    ) -> None:
        self._outcomes = outcomes
        self._name, self._inventory, self._state = name, member, simulation.state
        self._effects, self._karmada = effects, KarmadaAccess(member.client)

    async def compare(self, predicted: PredictedCopy) -> None:
        is_held = predicted.withheld is not None and predicted.intent.action is not Action.RELEASE
        intent = predicted.withheld if is_held and predicted.withheld else predicted.intent
        if intent.action is Action.HOLD:
            return
        live = await self._live(intent)
        try:
            change = await (self._applied if intent.action is Action.APPLY else self._withdrawn)(intent, live)
        except NavarchError as error:
            refusal = describe(intent.key, error)
            if intent.handling.recreate and not isinstance(error, ConflictingObjectError):
                note = f"the copy may be deleted and created again: {refusal}"
                self._effects.changes.append(self._change("update", intent, note=note))
            else:
                self._effects.held.append(self._change("update", intent, waits=refusal))
            return
        if change:
            change = replace(change, waits=predicted.held or predicted.waits)
            (self._effects.held if is_held and not predicted.gated else self._effects.changes).append(change)

    async def _live(self, intent: Intent) -> Obj | None:
        api_version = _api_version(intent)
        listed = self._inventory.objects.get(intent.key)
        if listed and api_version in ("", listed["apiVersion"]):
            return listed
        return await self._inventory.fetch(intent.key, api_version)

    async def _withdrawn(self, intent: Intent, live: Obj | None) -> Change | None:
        if live is None or owner_of(live) != self._state.hub_id:
            return None
        if intent.action is Action.RELEASE:
            new_hub = intent.new_hub_id
            verb = f"pass to hub {new_hub}" if new_hub else "stay, and are no longer managed"
            self._effects.warnings.add(f"some copies on {self._name} {verb}")
            return None
        return self._change("delete", intent, note=CONTAINER_NOTE if is_container(intent.key) else "")

    async def _applied(self, intent: Intent, live: Obj | None) -> Change | None:
        if intent.key.group_kind == HELM_CHART:
            return await self._applied_chart(intent, live)
        interpreter = self._state.interpreters.get(intent.key.group_kind)
        forms = [live, *self._outcomes[intent.key].manifests()] if intent.key.group_kind == SECRET else []
        if live is None:
            if not intent.handling.create:
                return None
            manifest = msgspec.json.decode(intent.manifest)
            return self._change("create", intent, diff=diff(None, manifest, Mask([*forms, manifest])))
        copy = Copy(
            client=self._inventory.client,
            hub_id=self._state.hub_id,
            resource=self._inventory.resource(live),
            interpreter=interpreter,
            intent=intent,
            memory=CopyMemory(),
        )
        if not copy.is_ours(live) and not await self._would_adopt(copy, live):
            return None
        result = await copy.dry_run(live)
        if not (
            text := diff(_declared(live), _declared(result), Mask([*forms, live, result]))
            if result is not live
            else ""
        ):
            self._effects.unchanged += 1
            return None
        notes = ([] if copy.is_ours(live) else ["it is adopted"]) + update_warnings(live, result)
        replicas = await run_interpreter(interpreter, lambda: _replicas(interpreter, live, result))
        return self._change("update", intent, note="; ".join(notes), diff=text, replicas=replicas)

    async def _applied_chart(self, intent: Intent, live: Obj | None) -> Change | None:
        if (effect := await effect_on_release(self._inventory, self._state.hub_id, intent)) is None:
            self._effects.unchanged += 1
            return None
        warnings = update_warnings(live, msgspec.json.decode(intent.manifest)) if live else []
        return self._change(effect.verb, intent, note="; ".join([effect.note, *warnings]))

    async def _would_adopt(self, copy: Copy, live: Obj) -> bool:
        """Whether the hub would adopt it. Karmada's count before its access ends, to leave a way back."""
        if owner_of(live) or not is_karmadas(live):
            return await copy.may_adopt(live, self._karmada)
        if role_bindings := await self._karmada.role_bindings():
            self._effects.warnings.add(
                f"Karmada can still write to {self._name}; its copies there are adopted once you delete "
                f"the ClusterRoleBinding {', '.join(role_bindings)}"
            )
        return True

    def _change(self, verb: Verb, intent: Intent, **details: Any) -> Change:
        key = intent.key
        api_version = _api_version(intent) or dig(self._inventory.objects.get(key), "apiVersion") or ""
        return Change.of(self._name, verb, api_version, key, **details)


def update_warnings(live: Obj, result: Obj) -> list[str]:
    """What a person should know of an update before reading its diff."""
    before, after = annotations_of(live), annotations_of(result)
    generations = [annotations.get(marks.TEMPLATE_GENERATION, "") for annotations in (before, after)]
    is_same = before.get(marks.TEMPLATE_UID) == after.get(marks.TEMPLATE_UID)
    found = []
    if is_same and all(map(str.isdecimal, generations)) and int(generations[0]) > int(generations[1]):
        found.append("the member's copy is newer than the hub's template")
    if dig(live, "spec", "template") != dig(result, "spec", "template"):
        found.append("its pod template changes")
    return found


def _api_version(intent: Intent) -> str:
    """The intent's apiVersion. One that is withheld has it only in its manifest."""
    return intent.api_version or (
        msgspec.json.decode(intent.manifest)["apiVersion"] if intent.manifest else ""
    )


def _replicas(interpreter: Interpreter, live: Obj, result: Obj) -> Replicas | None:
    workloads = map(interpreter.workload, (live, result))
    before, after = (workload.replicas if workload else None for workload in workloads)
    return Replicas(before, after) if before != after else None


def _declared(obj: Obj) -> Obj:
    metadata = {name: value for name, value in obj["metadata"].items() if name not in SERVER_SET}
    return {name: value for name, value in obj.items() if name != "status"} | {"metadata": metadata}
