"""Answers `render` for one template: what each cluster is sent."""

from dataclasses import dataclass

import msgspec

from navarch.interpreters.masking import Mask
from navarch.kube import Client
from navarch.objects.identity import Key, Obj
from navarch.preview.explain import kinds_used, mask_of
from navarch.simulator.simulation import Simulation, decision_in
from navarch.simulator.snapshot import HubSnapshot, simulate_template


@dataclass(frozen=True, kw_only=True)
class Copies:
    """The answer of `navarch render`."""

    manifests: dict[str, Obj]
    """By cluster. Secret values are not masked."""
    template: Obj | None
    mask: Mask
    """Hides the Secret values of the template and of all its copies."""
    held: dict[str, str]
    """Why a cluster is not being sent its copy, or why none can be rendered."""
    clusters: list[str]
    """The whole fleet."""
    warnings: list[str]


async def read_copies(client: Client, key: Key) -> Copies:
    async def ask(simulation: Simulation, snapshot: HubSnapshot) -> Copies:
        state, inputs = simulation.state, await simulation.inputs(key)
        decision = await decision_in(inputs)
        manifests = {name: copy.manifest for name, copy in decision.rendered.items()}
        manifests |= {
            name: intent.manifest for name, intent in state.dispatch.intents(key).items() if intent.manifest
        }
        mask = mask_of(simulation, inputs, decision)
        targets = state.expected_states.get(key, decision.expected).targets
        return Copies(
            manifests={name: msgspec.json.decode(manifests[name]) for name in sorted(manifests)},
            template=inputs.template,
            mask=mask,
            held={
                target.cluster: mask.message(target.hold.message, key) for target in targets if target.hold
            },
            clusters=sorted(state.fleet.candidates),
            warnings=snapshot.warnings(kinds_used(simulation, key)),
        )

    return await simulate_template(client, key, ask)
