"""Runs `helm install`, `upgrade` and `uninstall` on one release."""

import asyncio
import contextlib
import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from navarch.api.helm import HelmReleaseSpec, as_secret
from navarch.errors import NavarchError
from navarch.helm.program import HelmError, InMemory, run_helm
from navarch.interpreters.chart_secrets import (
    outlines,
    public_words,
    shared_part,
    with_stand_ins,
    without_words,
    words_in,
)
from navarch.interpreters.masking import Mask
from navarch.kube import discover
from navarch.kube.client import apply_body
from navarch.kube.resources import CRDS, NAMESPACES
from navarch.member.helm.crds import served_versions, write_crd
from navarch.member.helm.disposal import Disposal
from navarch.member.helm.history import (
    INPUTS,
    STORAGE_PREFIX,
    Phase,
    StoredRelease,
    StoredRevision,
    checksum_of,
    content_of,
    objects_in,
)
from navarch.member.helm.proxy import kubeconfig_for
from navarch.member.helm.steps import MAX_HISTORY, Step, flags_for, inputs_of
from navarch.member.helm.writes import WritingProxy
from navarch.objects.identity import CRD, SECRET, Key, Obj

_PREAMBLE = re.compile("^(INSTALLATION|UPGRADE) FAILED: ")
_TIMEOUTS_PER_RUN, _EXTRA_SECONDS = 10, 60
"""Helm's timeout is for each hook and each wait, so a whole run may take several."""


@dataclass(frozen=True, kw_only=True)
class HelmCommands:
    """Each raises a NavarchError whose message may quote values, and so must be masked."""

    disposal: Disposal
    timeout_seconds: int
    checksum: str
    """That of the only stored content which Helm may roll back to, or run the hooks of."""
    permit: asyncio.Event | None = None
    prefix: str = ""
    admit: Callable[[Sequence[Obj]], Awaitable[None]] | None = None
    """Is given the objects of a new revision before Helm writes any, and raises to stop it."""

    @property
    def release(self) -> StoredRelease:
        return self.disposal.release

    async def deploy(
        self,
        step: Step,
        spec: HelmReleaseSpec,
        archive: bytes,
        history: Sequence[StoredRevision],
        *,
        adopt: bool,
    ) -> str:
        """Installs or upgrades, and returns the checksum of what Helm has rendered."""
        release, is_install = self.release, step is Step.INSTALL
        crds = await self._crds_to_replace(archive) if spec.replace_crds and not spec.skip_crds else []

        async def admit(objects: Sequence[Obj]) -> None:
            if self.admit:
                await self.admit(objects)
            for crd in crds:
                await write_crd(release.client, crd)

        label = f"{INPUTS}={inputs_of(spec)}.{history[-1].number + 1 if history else 1}"
        flags = [*flags_for(step, spec, adopt=adopt), f"--labels={label}"]
        if is_install:
            for revision in history[: 1 - MAX_HISTORY]:  # Only an upgrade has a limit on history.
                await release.delete(revision)
            if spec.create_namespace and not await release.client.get(NAMESPACES, release.namespace):
                flags.append("--create-namespace")
        elif spec.upgrade_atomic:
            worked = [
                revision for revision in history if revision.phase in (Phase.DEPLOYED, Phase.SUPERSEDED)
            ]
            if not await self._trusted(worked[-1:]):
                flags.remove("--rollback-on-failure")
        proxy = self._proxy(before_revision=True, admit=admit if history or crds else None)
        verb = "install" if is_install else "upgrade"
        output = await self._with_chart(proxy, verb, spec, archive, flags, before=history)
        return checksum_of(_printed(output))

    async def dry_run_install(
        self, spec: HelmReleaseSpec, archive: bytes, former: StoredRelease, *, adopt: bool
    ) -> tuple[Key, ...]:
        """Checks that an install would go through without the `former` release, and returns its objects."""
        flags = "--dry-run=server", "--take-ownership"
        proxy, history = self._proxy(before_revision=True), await self.release.history()
        output = await self._with_chart(proxy, "install", spec, archive, flags, before=history)
        client, catalog = self.release.client, await discover(self.release.client)
        content = await asyncio.to_thread(content_of, _printed(output), self.release.namespace)
        for key in () if adopt else map(Key.of, content.objects):
            resource = catalog.preferred(key.group_kind)
            live = resource and await client.get(resource, key.name, key.namespace)
            if live and not (former.owns(live) or self.release.owns(live)):
                raise NavarchError(f"{Key.of(live)} exists, and is no part of the release")
        return tuple(map(Key.of, content.objects))

    async def uninstall(self) -> None:
        """Runs the hooks and deletes the objects. The caller has recorded those, sweeps up, and waits.

        Helm runs the hooks of the latest revision, so any after the trusted one are dropped first.
        """
        release = self.release
        trusted = await self._trusted(history := await release.history())
        for revision in history[history.index(trusted) + 1 :] if trusted else ():
            await release.delete(revision)
        try:
            await self._helm(
                self._proxy(), "uninstall", "--ignore-not-found", *([] if trusted else ["--no-hooks"])
            )
        except HelmError:
            # Past its pre-delete hooks, Helm gives up for good on a kind that is no longer served.
            for last in (history := await release.history())[-1:]:
                if last.phase is not Phase.UNINSTALLING:
                    raise
                if trusted and (await release.content(last)).awaits_pre_delete:
                    raise
            for revision in history:
                await release.delete(revision)

    async def _trusted(self, history: Sequence[StoredRevision]) -> StoredRevision | None:
        """The latest of these revisions that is stored as Helm rendered it for the hub."""
        for revision in reversed(history):
            if (await self.release.content(revision)).checksum == self.checksum:
                return revision
        return None

    async def _crds_to_replace(self, archive: bytes) -> list[Obj]:
        """Those that can wait for the brake. Helm needs a new kind or version, so its CRD is written now."""
        output = await run_helm("show", "crds", InMemory(archive), seconds=_EXTRA_SECONDS)
        client, later = self.release.client, []
        for obj in await asyncio.to_thread(lambda: list(objects_in(output))):
            if (key := Key.of(obj)).group_kind == CRD:
                if set(served_versions(obj)) <= set(served_versions(await client.get(CRDS, key.name))):
                    later.append(obj)
                else:
                    await write_crd(client, obj)
        return later

    async def _with_chart(
        self,
        proxy: WritingProxy,
        verb: str,
        spec: HelmReleaseSpec,
        archive: bytes,
        flags: Sequence[str],
        *,
        before: Sequence[StoredRevision],
    ) -> bytes:
        """Its error has nothing that a template made of Secrets. A dry run with other values tells what."""
        try:
            return await self._helm(proxy, verb, *_chart(spec.values, archive), *flags)
        except HelmError as error:
            if not (spec.secret_values or proxy.looked_up):
                raise
            if proxy.was_unanswered and proxy.before_revision:
                raise HelmError("the member did not answer Helm") from None
            message, release = str(error), self.release
        stand_ins, safe, other_error = with_stand_ins(spec.values, spec.secret_values), None, ""
        try:
            other = self._proxy(before_revision=True, changes_secrets=True)
            output = await self._helm(other, verb, *_chart(stand_ins, archive), *flags, "--dry-run=server")
            safe = await asyncio.to_thread(content_of, _printed(output), release.namespace)
        except HelmError as error:
            other_error = str(error)
        public = await asyncio.to_thread(public_words, archive, spec, release.name, proxy.looked_up)
        old = {revision.uid for revision in before}
        made = [await release.content(found) for found in await release.history() if found.uid not in old]
        if not made:
            is_storage_error = f'"{STORAGE_PREFIX}{release.name}.v' in message
            raise HelmError(message if is_storage_error else shared_part(message, other_error, public))
        rendered = [*made[0].objects, *made[0].hooks]
        known = words_in((safe.objects, safe.hooks)) if safe else words_in(outlines(rendered)) | public
        raise HelmError(without_words(message, words_in(rendered) - known))

    def _proxy(self, **options: Any) -> WritingProxy:
        client = self.release.client
        return WritingProxy(
            client=client, disposal=self.disposal, prefix=self.prefix, permit=self.permit, **options
        )

    async def _helm(self, proxy: WritingProxy, verb: str, *arguments: str | InMemory) -> bytes:
        release = self.release
        async with proxy.serve() as url:
            try:
                return await run_helm(
                    verb,
                    release.name,
                    *arguments,
                    f"--namespace={release.namespace}",
                    f"--timeout={self.timeout_seconds}s",
                    env={"KUBECONFIG": InMemory(kubeconfig_for(url))},
                    seconds=self.timeout_seconds * _TIMEOUTS_PER_RUN + _EXTRA_SECONDS,
                )
            except HelmError as error:
                raise proxy.refusal or HelmError(_PREAMBLE.sub("", str(error).replace(url, ""))) from None


def _printed(output: bytes) -> Obj:
    try:
        return msgspec.json.decode(output.strip().rpartition(b"\n")[2], type=Obj)
    except msgspec.DecodeError:
        raise HelmError("Helm did not print the release") from None


def _chart(values: Obj, archive: bytes) -> tuple[str | InMemory, ...]:
    return InMemory(archive), "--values", InMemory(apply_body(values)), "--output=json"


async def masked(text: str, release: StoredRelease, pointers: Iterable[str], values: Obj | None) -> str:
    """The text without what came from a Secret on the hub, or is in one of the latest revision's Secrets.

    An uninstall has no `values`.
    """
    pointers = list(pointers)
    secrets = [own := as_secret(values or {}, pointers)]
    with contextlib.suppress(NavarchError):
        for revision in (await release.history())[-2:]:  # A rollback follows the revision that failed.
            content = await release.content(revision)
            secrets.append(as_secret(content.values, pointers))
            if pointers and values is None:  # An uninstall has no chart to try stand-ins on.
                text = without_words(text, words_in(content.hooks) - words_in(outlines(content.hooks)))
            secrets += (obj for obj in (*content.objects, *content.hooks) if Key.of(obj).group_kind == SECRET)
    # Helm's error has been put on one line.
    secrets.append(own | {"stringData": {k: " ".join(v.split()) for k, v in own["stringData"].items()}})
    return Mask(secrets, (release.name, release.namespace)).message(text, Key.of(own))
