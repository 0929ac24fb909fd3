"""Does in a plan what a FederatedHPA would do without metrics, and warns of what it would undo."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from navarch.api import served
from navarch.api.autoscaling.federated_hpa import FederatedHPA
from navarch.api.kinds.envelopes import unwrap
from navarch.api.model import load
from navarch.hub.controllers.autoscaling.passes import decide_without_metrics
from navarch.hub.controllers.autoscaling.scaler import ScaleError, ScaleTarget
from navarch.objects.identity import Key, Obj
from navarch.objects.pointers import dig
from navarch.planner.autoscaling.requests import missing_requests
from navarch.preview.autoscaling.explain import federated_hpas, is_scalable, scaler_in
from navarch.preview.changes import Remark
from navarch.simulator.apiserver.housekeeping import ENVELOPE
from navarch.simulator.apiserver.overlay import Overlay
from navarch.simulator.order import template_of
from navarch.simulator.simulation import Simulation


async def possible_targets(simulation: Simulation, objects: Iterable[Obj]) -> set[Key]:
    """What an autoscaler of either kind could scale among the objects. Ask before they are deleted."""
    return {
        key
        for key in (template_of(obj) or Key.of(obj) for obj in objects)
        if key.group_kind == served.FEDERATED_HPA.group_kind or await is_scalable(simulation, key)
    }


async def autoscale(
    simulation: Simulation, objects: Mapping[Key, Obj], before: Overlay, deleted: Collection[Key] = ()
) -> list[Remark]:
    """Runs the autoscalers that are among the objects, or whose target is among them or is deleted."""
    templates = {template: key for key, obj in objects.items() if (template := template_of(obj))}
    homes = {key.namespace for key in objects if key.group_kind == served.FEDERATED_HPA.group_kind}
    homes |= {key.namespace for key in deleted}
    for template in templates:
        if template.namespace not in homes and await is_scalable(simulation, template):
            homes.add(template.namespace)
    by_target: dict[Key, dict[Key, FederatedHPA]] = {}
    for namespace in sorted(homes):
        for obj in await federated_hpas(simulation, namespace):
            autoscaler = load(FederatedHPA, obj)
            by_target.setdefault(autoscaler.target, {})[Key.of(obj)] = autoscaler
    touched = {
        key: found for key, found in by_target.items() if key in templates or found.keys() & objects.keys()
    }
    await simulation.consider(key for key in touched if simulation.state.bindings.of(key))
    remarks: list[Remark] = []
    for target in sorted(by_target.keys() & set(deleted)):
        if not await is_scalable(simulation, target):
            remarks += (Remark(f"it loses its target, {target}", key) for key in by_target[target])
            touched.pop(target, None)
    for target, autoscalers in touched.items():
        # Offline, the base does not know what the autoscaler has done.
        stored = before.peek(templates[target]) if before.reader and target in templates else None
        for key, autoscaler in autoscalers.items():
            rivals = [other.name for other in autoscalers if other != key]
            remarks += await _run(simulation, key, autoscaler, rivals, stored)
    await simulation.settle()
    return remarks


async def _run(
    simulation: Simulation, key: Key, autoscaler: FederatedHPA, rivals: list[str], stored: Obj | None
) -> list[Remark]:
    scaler = scaler_in(simulation)
    target, decision = await decide_without_metrics(scaler, autoscaler, rivals)
    messages = [it.message for it in decision.conditions if it.status == "False"] if decision else []
    if target is None or messages:
        return [Remark(message, key) for message in messages]
    if not simulation.state.bindings.of(autoscaler.target):
        messages.append(f"no policy selects {autoscaler.target}, so it has no metrics")
    if decision and decision.desired:
        try:
            await scaler.write(target, decision.desired)
            messages.append(f"it scales {autoscaler.target} to {decision.desired}, since {decision.cause}")
        except ScaleError as error:
            messages.append(str(error))
    messages += (
        f"{fault}, so its utilization cannot be read unless an override or a member sets a request"
        for fault in missing_requests(autoscaler.spec.effective_metrics, target.template)
    )
    return [*_overwrites(key, target, stored), *(Remark(message, key) for message in messages)]


def _overwrites(autoscaler: Key, target: ScaleTarget, stored: Obj | None) -> Iterator[Remark]:
    template = unwrap(stored) if stored and Key.of(stored).group_kind == ENVELOPE else stored
    if (replicas := dig(template, *target.field)) not in (None, target.replicas):
        yield Remark(
            f"this sets its replicas from {replicas} to {target.replicas}, until {autoscaler} scales it "
            f"again; leave {'.'.join(target.field)} out of the file",
            Key.of(target.template),
        )
