"""The hub's own connection to one Push member."""

import asyncio
import base64
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from navarch.api.conditions import CLUSTER_READY, condition
from navarch.api.kinds.clusters import ClusterSpec, ClusterStatus, SecretReference
from navarch.errors import NavarchError
from navarch.hub.state.hub_state import HubState
from navarch.hub.state.member_clients import MemberClient
from navarch.kube import ApiError, Client, Connection, Informer
from navarch.kube.resources import SECRETS
from navarch.member.accounts import remove_accounts
from navarch.member.epochs.guard import EpochGuard
from navarch.member.ownership import manager_name
from navarch.member.prober import ClusterProber
from navarch.member.syncer import Syncer
from navarch.objects.identity import Obj


def connection_for(spec: ClusterSpec, secret: Obj | None) -> Connection:
    if not spec.api_endpoint or spec.secret_ref is None:
        raise NavarchError("a Push cluster needs spec.apiEndpoint and spec.secretRef")
    name = f"{spec.secret_ref.namespace}/{spec.secret_ref.name}"
    if secret is None:
        raise NavarchError(f"the Secret {name} does not exist")
    if not (token := _token(secret)):
        raise NavarchError(f"the Secret {name} has no token")
    connection = Connection(
        server=spec.api_endpoint.rstrip("/"),
        token=token,
        ca=base64.b64decode(secret.get("caBundle", "")),
        insecure=spec.insecure_skip_tls_verification,
        proxy=spec.proxy_url,
        proxy_headers=spec.proxy_header,
    )
    connection.tls()
    return connection


def _token(secret: Obj | None) -> str:
    return base64.b64decode((secret or {}).get("token", "")).decode(errors="replace").strip()


def route(spec: ClusterSpec) -> object:
    """The part of a Cluster whose change calls for a new session."""
    return (
        spec.id,
        spec.sync_mode,
        spec.api_endpoint,
        spec.secret_ref,
        spec.impersonator_secret_ref,
        spec.insecure_skip_tls_verification,
        spec.proxy_url,
        spec.proxy_header,
    )


class PushSession:
    """Follows the member's Secret, and runs a syncer and a survey with whatever credentials it holds."""

    def __init__(
        self, state: HubState, name: str, spec: ClusterSpec, publish: Callable[[ClusterStatus], None]
    ) -> None:
        self._state, self._name, self._spec, self._publish = state, name, spec, publish
        self._rotated = asyncio.Event()
        self._member: Client | None = None

    async def run(self) -> None:
        worker, impersonator = map(self._follow, (self._spec.secret_ref, self._spec.impersonator_secret_ref))
        async with asyncio.TaskGroup() as tasks:
            for informer in (worker, impersonator):
                if informer is not None:
                    tasks.create_task(informer.run())
                    await informer.synced.wait()
            while True:
                self._rotated.clear()
                serving = tasks.create_task(self._serve(_only(worker), _token(_only(impersonator))))
                await self._rotated.wait()
                serving.cancel()

    def _follow(self, reference: SecretReference | None) -> Informer[Obj] | None:
        if reference is None:
            return None
        return Informer(
            self._state.client,
            SECRETS,
            lambda secret: secret.get("data") or {},
            lambda _, old, new: self._rotated.set() if old != new else None,
            namespace=reference.namespace,
            fields=f"metadata.name={reference.name}",
        )

    async def sign_off(self) -> None:
        """Remove the hub's accounts from the member."""
        if self._member is None:
            return
        try:
            await remove_accounts(self._member, self._state.hub_id)
        except ApiError as error:
            if error.code not in (401, 403):  # Those mean that an earlier try got through.
                raise

    async def _serve(self, secret: Obj | None, impersonator_token: str) -> None:
        state = self._state
        try:
            connection = connection_for(self._spec, secret)
        except NavarchError as error:
            self._publish(
                ClusterStatus(
                    conditions=(condition(CLUSTER_READY, False, "StatusCollectionFailed", str(error)),)
                )
            )
            return
        async with (
            Client(connection, manager=manager_name(state.hub_id)) as member,
            Client(replace(connection, token=impersonator_token)) as impersonator,
        ):
            reach = MemberClient(client=member, impersonator=impersonator if impersonator_token else None)
            state.member_clients.open(self._name, reach)
            guard = EpochGuard(member, state.hub_id, self._spec.id, partial(state.epochs.answer, self._name))
            report = partial(state.dispatch.receive, self._name)
            syncer = Syncer(member, state.hub_id, state.interpreters, report, guard)
            state.dispatch.attach(self._name, syncer)
            self._member = member
            try:
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(syncer.run())
                    tasks.create_task(ClusterProber(member, self._spec.id, syncer, self._publish).run())
            finally:
                state.member_clients.close(self._name, reach)
                state.dispatch.detach(self._name, syncer)
                if self._member is member:
                    self._member = None


def _only(secrets: Informer[Obj] | None) -> Obj | None:
    return next(iter(secrets.values()), None) if secrets else None
