"""`navarch rollout`."""

import asyncio
from collections.abc import Callable
from typing import Annotated, Literal

import msgspec
import typer
from msgspec.structs import replace

from navarch.admin.discovery import resource_of
from navarch.api import marks, served
from navarch.api.kinds.bindings import Binding
from navarch.api.kinds.rollouts import Orders, Rollout, RolloutPolicy, RolloutStatus
from navarch.api.model import dump, load
from navarch.cli.options import Context, Kubeconfig, on_hub
from navarch.errors import NavarchError
from navarch.kube import Client, ConflictError, discover
from navarch.kube.names import key_named
from navarch.objects.identity import Key
from navarch.objects.pointers import dig
from navarch.planner.placement.binding_metadata import binding_name
from navarch.planner.rollout import waves
from navarch.planner.rollout.staging import orders_for

commands, verbs = typer.Typer(), typer.Typer(help="Follow and steer a staged rollout.", no_args_is_help=True)
commands.add_typer(verbs, name="rollout")

Words = Annotated[list[str], typer.Argument(metavar="TYPE/NAME", help="The template, such as deploy/web.")]
Namespace = Annotated[str, typer.Option("--namespace", "-n", help="Its namespace. Default: the context's.")]

_BINDINGS, _POLICIES = resource_of(served.RESOURCE_BINDING), resource_of(served.ROLLOUT_POLICY)
_CATCH_UP_POLLS, _POLL = 25, 0.2


@verbs.command()
def status(
    words: Words,
    namespace: Namespace = "",
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Wait until the rollout ends.")] = False,
    output: Annotated[Literal["text", "json"], typer.Option("--output", "-o")] = "text",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show the waves. Exits 1 if the rollout has halted or was rolled back."""

    async def run(hub: Client) -> RolloutStatus:
        key, shown = await _key(hub, words, namespace), None
        while True:
            if (current := (await _find(hub, key))[2]) != shown:
                _show(shown := current, output)
            if not watch or current.phase in (*waves.STOPPED, "Complete"):
                return current
            await asyncio.sleep(1)

    if on_hub(kubeconfig, context, run).phase in waves.STOPPED:
        raise typer.Exit(1)


def _approve(rollout: Rollout, orders: Orders) -> Orders:
    """Let the wave that is waiting begin."""
    if rollout.phase != "AwaitingApproval":
        raise NavarchError(f"no wave is waiting for approval; the rollout is {rollout.phase}")
    return replace(orders, approved_waves=(rollout.wave or 0) + 1)


def _pause(_: Rollout, orders: Orders) -> Orders:
    """Start no further cluster, until resume."""
    return replace(orders, paused=True)


def _resume(rollout: Rollout, orders: Orders) -> Orders:
    """End a pause, or try a halted or rolled-back rollout again. With no policy left, it has no waves."""
    retries = (rollout.retries or 0) + (rollout.phase in waves.STOPPED)
    return replace(orders, paused=False, undo=False, retries=retries)


def _undo(rollout: Rollout, orders: Orders) -> Orders:
    """Return every cluster to the last good revision. The template is left alone."""
    if not waves.undo_revision(rollout):
        raise NavarchError("there is no earlier good revision to return to")
    return replace(orders, undo=True)


def _add_order(name: str, done: str, change: Callable[[Rollout, Orders], Orders]) -> None:
    @verbs.command(name, help=change.__doc__)
    def command(
        words: Words, namespace: Namespace = "", kubeconfig: Kubeconfig = None, context: Context = None
    ) -> None:
        async def run(hub: Client) -> Key:
            await _give(hub, key := await _key(hub, words, namespace), change)
            return key

        print(f"rollout of {on_hub(kubeconfig, context, run)} {done}")


_add_order("approve", "approved", _approve)
_add_order("pause", "paused", _pause)
_add_order("resume", "resumed", _resume)
_add_order("undo", "undone", _undo)


async def _key(hub: Client, words: list[str], namespace: str) -> Key:
    return key_named(words, await discover(hub), namespace or hub.transport.connection.namespace)


async def _find(hub: Client, key: Key) -> tuple[str, Rollout, RolloutStatus]:
    """The template's UID and its rollout. The hub gets a moment to catch up with an edit just made."""
    resource = (await discover(hub)).preferred(key.group_kind)
    template = await hub.get(resource, key.name, key.namespace) if resource else None
    if template is None:
        raise NavarchError(f"{key} does not exist")
    for polls_left in reversed(range(_CATCH_UP_POLLS)):
        binding = await _binding_of(hub, key)
        rollout, shown = (binding.spec.rollout, binding.status.rollout) if binding else (None, None)
        if rollout and shown:
            seen = next(use.generation for use in rollout.revisions if use.name == rollout.target)
            in_step = (shown.revision, shown.phase) == (rollout.target, rollout.phase)
            if in_step and (seen or 0) >= (dig(template, "metadata", "generation") or 0):
                return template["metadata"]["uid"], rollout, shown
            if not polls_left:
                raise NavarchError(f"the hub has not yet seen the latest change to {key}; is it running?")
        await asyncio.sleep(_POLL)
    raise NavarchError(f"{key} is not placed, or no RolloutPolicy selects it")


async def _binding_of(hub: Client, key: Key) -> Binding | None:
    for taken in (False, True) if key.namespace else ():
        found = await hub.get(_BINDINGS, binding_name(key, taken=taken), key.namespace)
        if found and (binding := load(Binding, found)).spec.resource.key == key:
            return binding
    return None


async def _give(hub: Client, key: Key, change: Callable[[Rollout, Orders], Orders]) -> None:
    uid, rollout, shown = await _find(hub, key)
    if not shown.policy:
        await _give_on_template(hub, key, uid, change(rollout, Orders(serial=rollout.serial)))
        return
    bound = {each["spec"]["resource"].get("uid") for each in await hub.list(_BINDINGS, key.namespace)}
    while found := await hub.get(_POLICIES, shown.policy, key.namespace):
        policy = load(RolloutPolicy, found)
        orders = change(rollout, orders_for(policy.metadata.annotations, uid).applying_to(rollout.serial))
        given = (name for name in policy.metadata.annotations if name.startswith(marks.ORDERS))
        annotations: dict[str, str | None] = {
            n: None for n in given if n.removeprefix(marks.ORDERS) not in bound
        }
        annotations[marks.ORDERS + uid] = msgspec.json.encode(orders).decode()
        metadata = {"resourceVersion": policy.metadata.resource_version, "annotations": annotations}
        try:
            await hub.patch(_POLICIES, shown.policy, key.namespace, {"metadata": metadata})
        except ConflictError:
            continue
        return
    raise NavarchError(f"the RolloutPolicy {shown.policy} has just been deleted")


async def _give_on_template(hub: Client, key: Key, uid: str, orders: Orders) -> None:
    """With no policy, whoever may edit the template could release it anyway, and so may give the order."""
    if orders.paused:
        raise NavarchError("the rollout has stopped, and no RolloutPolicy selects it; resume or undo it")
    if (resource := (await discover(hub)).preferred(key.group_kind)) is None:
        raise NavarchError(f"{key} does not exist")
    annotations = {marks.ORDERS + uid: msgspec.json.encode(orders).decode()}
    await hub.patch(resource, key.name, key.namespace, {"metadata": {"uid": uid, "annotations": annotations}})


def _show(rollout: RolloutStatus, output: str) -> None:
    if output == "json":
        print(msgspec.json.format(msgspec.json.encode(dump(rollout))).decode(), flush=True)
        return
    print(f"Revision {rollout.revision}: {rollout.phase}, {rollout.message}")
    for number, wave in enumerate(rollout.waves, start=1):
        counts = f"{wave.counts.updated}/{wave.counts.clusters} updated, {wave.counts.healthy} healthy"
        print(f"  wave {number}   {wave.state:11}   {counts}   {', '.join(wave.clusters)}", flush=True)
