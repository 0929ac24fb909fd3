"""The exact copy that each cluster is sent."""

from dataclasses import dataclass

import msgspec

from navarch.kube import Client
from navarch.objects.identity import Key, Obj
from navarch.simulator.simulation import decision_in
from navarch.simulator.snapshot import simulate_template


@dataclass(frozen=True, kw_only=True)
class Copies:
    """The answer of `navarch render`."""

    manifests: dict[str, Obj]
    """By cluster. Secret values are not masked."""
    held: dict[str, str]
    """Why a cluster is not being sent its copy, or why none can be rendered."""
    clusters: list[str]
    """The whole fleet."""
    warnings: list[str]


async def read_copies(client: Client, key: Key) -> Copies:
    async with simulate_template(client, key) as (simulation, snapshot):
        state = simulation.state
        decision = await decision_in(await simulation.inputs(key))
        manifests = {name: copy.manifest for name, copy in decision.rendered.items()}
        manifests |= {
            name: intent.manifest for name, intent in state.dispatch.intents(key).items() if intent.manifest
        }
        targets = state.expected_states.get(key, decision.expected).targets
        return Copies(
            manifests={name: msgspec.json.decode(manifests[name]) for name in sorted(manifests)},
            held={target.cluster: target.hold.message for target in targets if target.hold},
            clusters=sorted(state.fleet.candidates),
            warnings=snapshot.warnings,
        )
