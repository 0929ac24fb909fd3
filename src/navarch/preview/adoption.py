"""Asks the members about the copies that a plan would create, since an object of that name may be there.

It reads as the user, through the hub's proxy. An adoption is tried as a dry run, or else worked out here.
"""

import asyncio
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, field
from functools import partial
from http import HTTPStatus
from typing import Any

from msgspec.structs import replace

from navarch.admin.tenants import tenant_namespace
from navarch.api.gateway import proxy_path
from navarch.api.helm import HELM_CHART
from navarch.errors import NavarchError
from navarch.interpreters.interpreter import run_interpreter
from navarch.kube import ApiError, Client, ConflictError, NotFoundError, Resource
from navarch.kube.errors import UnreachableError, is_forbidden
from navarch.kube.runtime.queue import gather_bounded
from navarch.kube.runtime.retry import retry_on_conflict
from navarch.member.copies import Copy, CopyMemory
from navarch.member.failures import ConflictingObjectError, describe
from navarch.member.karmada_takeover import KarmadaAccess
from navarch.member.ownership import manager_name, owner_of
from navarch.objects.identity import SERVER_SET, Key, Obj
from navarch.objects.pointers import pick
from navarch.preview.changes import ADOPTED, Change, Comparison, Remark, Replicas, restarts_pods
from navarch.preview.diffs.objects import diff
from navarch.preview.dry_runs import lacks_right
from navarch.simulator.apiserver.applying import applied
from navarch.simulator.apiserver.built_in import changed_immutable_field
from navarch.simulator.apiserver.validation import normalised
from navarch.simulator.simulation import Simulation

_MAX_AT_ONCE, _MAX_TRIES = 8, 10
_MAX_SINGLE_READS = 10
"""For more objects of one kind and namespace, one list tells which of them exist."""
_TIMEOUT_SECONDS = 15


class MemberReader(Client):
    """A client of one member, whose dry runs are answered here if the user may not write there."""

    def __init__(self, hub: Client, prefix: str, hub_id: str) -> None:
        self.transport, self.manager, self._prefix = hub.transport, manager_name(hub_id), prefix
        self.live: dict[Key, Obj] = {}

    async def call(self, method: str, path: str, body: bytes | None = None, **options: Any) -> Obj:
        assert method == "GET" or options["query"]["dryRun"], "a plan writes nothing"
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                return await super().call(method, self._prefix + path, body, **options)
        except TimeoutError:
            raise UnreachableError(f"it did not answer in {_TIMEOUT_SECONDS} s") from None

    async def replace(
        self, resource: Resource, obj: Obj, subresource: str = "", *, dry_run: bool = False
    ) -> Obj:
        try:
            return await self._tried(obj, super().replace(resource, obj, subresource, dry_run=dry_run))
        except ApiError as error:
            if error.code != HTTPStatus.UNPROCESSABLE_ENTITY or owner_of(self.live[Key.of(obj)]):
                raise
        # An adoption leaves the fields that no manager owns, such as a Job's selector or a Pod's token.
        return await super().replace(resource, self._applied(obj), subresource, dry_run=dry_run)

    async def apply(
        self, resource: Resource, obj: Obj, subresource: str = "", *, dry_run: bool = False
    ) -> Obj:
        return await self._tried(obj, super().apply(resource, obj, subresource, dry_run=dry_run))

    async def _tried(self, obj: Obj, attempt: Awaitable[Obj]) -> Obj:
        try:
            return await attempt
        except ApiError as error:
            if not lacks_right(error):
                raise
        live, result = self.live[Key.of(obj)], normalised(self._applied(obj))
        if frozen := changed_immutable_field(normalised(live), result):
            raise NavarchError(f"{frozen} is immutable")
        return result

    def _applied(self, obj: Obj) -> Obj:
        live = self.live[Key.of(obj)]
        adopted = live | {"metadata": live["metadata"] | pick(obj["metadata"], "managedFields")}
        return applied(obj, adopted, self.manager)


@dataclass
class Adoptions:
    """Turns a comparison's creations into what they are on each member: adoptions, conflicts or nothing."""

    hub: Client
    simulation: Simulation
    comparison: Comparison
    _outcomes: dict[tuple[str, Key], Change | None] = field(default_factory=dict)
    _held: list[Change] = field(default_factory=list)
    _silent: set[str] = field(default_factory=set)
    """The members that did not answer, and so are not waited for again."""

    async def revise(self) -> None:
        comparison = self.comparison
        groups: dict[tuple[str, str, str, str], list[Change]] = {}
        for change in comparison.changes:
            # A chart's copy is no object on the member. `preview/charts` looks for its release.
            if (change.cluster, change.key) in comparison.arrivals and change.key.group_kind != HELM_CHART:
                place = change.cluster, change.api_version, change.kind, change.namespace
                groups.setdefault(place, []).append(change)
        await gather_bounded(self._ask, groups.values(), _MAX_AT_ONCE)
        revised = (self._outcomes.get((change.cluster, change.key), change) for change in comparison.changes)
        comparison.changes = list(filter(None, revised))
        comparison.held += self._held

    async def _ask(self, changes: Sequence[Change]) -> None:
        """For changes that differ only in their names."""
        first, state, home = changes[0], self.simulation.state, tenant_namespace(self.hub)
        scope = home and (first.namespace or home)
        member = MemberReader(self.hub, proxy_path(first.cluster, scope), state.hub_id)
        resource = state.templates.catalog.find(first.api_version, first.kind)
        try:
            if resource is None or first.cluster in self._silent or not state.fleet.is_ready(first.cluster):
                raise UnreachableError
            await self._read(member, resource, [change.key for change in changes], may_list=not scope)
        except NotFoundError:
            return  # The member does not serve the kind yet.
        except NavarchError as error:
            if isinstance(error, UnreachableError):
                self._silent.add(first.cluster)
            self._warn_of_unknown(changes, error)
            return
        for change in changes:
            if change.key in member.live:
                self._outcomes[change.cluster, change.key] = await self._meeting(member, resource, change)

    async def _read(self, member: MemberReader, resource: Resource, keys: list[Key], may_list: bool) -> None:
        """A tenant's list may hold only the hub's own copies."""
        if may_list and len(keys) > _MAX_SINGLE_READS:
            listed = set(map(Key.of, await member.list(resource, keys[0].namespace, metadata_only=True)))
            keys = [key for key in keys if key in listed]
        for key in keys:
            if live := await member.get(resource, key.name, key.namespace):
                member.live[key] = live

    def _warn_of_unknown(self, changes: Sequence[Change], error: NavarchError) -> None:
        why = "you may not read it there" if is_forbidden(error) else "the member does not answer"
        message = (
            f"if the member has an object of this name, it is overwritten; that is not shown, since {why}"
        )
        for change in changes:
            if self.comparison.arrivals[change.cluster, change.key].handling.adopt:
                self.comparison.remarks.append(Remark(message, change.key, change.cluster))

    async def _meeting(self, member: MemberReader, resource: Resource, change: Change) -> Change | None:
        """What comes of the change, now that the member is known to have such an object."""
        key, live = change.key, member.live[change.key]
        copy = Copy(
            client=member,
            hub_id=self.simulation.state.hub_id,
            resource=resource,
            interpreter=self.simulation.state.interpreters.get(key.group_kind),
            intent=self.comparison.arrivals[change.cluster, key],
            memory=CopyMemory(),
        )
        try:
            if not copy.is_ours(live) and not await copy.may_adopt(live, KarmadaAccess(member)):
                return None
            live, result = await retry_on_conflict(
                partial(_try, member, copy), limit=_MAX_TRIES, subject=str(key)
            )
            return await self._adoption(change, copy, _declared(live), _declared(result))
        except NavarchError as error:
            refusal = describe(key, error)
            if copy.intent.handling.recreate and not isinstance(error, ConflictingObjectError):
                note = f"{ADOPTED}, and may be deleted and created again: {refusal}"
                return replace(change, action="update", note=note, diff="")
            self._held.append(replace(change, waits=refusal, refused=True, note="", diff=""))
            return None

    async def _adoption(self, change: Change, copy: Copy, live: Obj, result: Obj) -> Change:
        interpreter = copy.interpreter
        workloads = await run_interpreter(interpreter, lambda: [*map(interpreter.workload, (live, result))])
        before, after = (workload.replicas if workload else None for workload in workloads)
        if restarts := restarts_pods(live, result):
            self.comparison.remarks.append(
                Remark("adopting it restarts its pods", change.key, change.cluster)
            )
        text = diff(live, result, self.comparison.mask.including(live))
        return replace(
            change,
            action="update",
            replicas=Replicas(before, after) if before != after else None,
            restarts=restarts,
            note=ADOPTED if text else f"{ADOPTED}, and stays as it is",
            diff=text,
        )


async def _try(member: MemberReader, copy: Copy) -> tuple[Obj, Obj]:
    """The object, and what a dry run makes of it. One that has changed meanwhile is read again."""
    live = member.live[copy.intent.key]
    try:
        return live, await copy.dry_run(live)
    except ConflictError:
        member.live[copy.intent.key] = await copy.fetch() or live
        raise


def _declared(obj: Obj) -> Obj:
    metadata = {name: value for name, value in obj["metadata"].items() if name not in SERVER_SET}
    return normalised(
        {name: value for name, value in obj.items() if name != "status"} | {"metadata": metadata}
    )
