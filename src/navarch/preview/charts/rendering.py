"""Runs `helm template` for one cluster's release, and finds what in its output must not be shown."""

import asyncio
import gzip
import re
import time
from collections.abc import Awaitable, Callable, Set
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import filterfalse
from typing import Any, NamedTuple

import msgspec

from navarch.admin.archives import Archives
from navarch.admin.discovery import resource_of
from navarch.api import served
from navarch.api.gateway import proxy_path
from navarch.api.helm import HelmRelease, is_test_hook
from navarch.api.kinds.clusters import Cluster
from navarch.api.model import load
from navarch.errors import NavarchError
from navarch.helm.program import HelmError, InMemory, run_helm
from navarch.interpreters.chart_secrets import (
    public_words,
    shared_part,
    shifted,
    with_secrets_changed,
    with_stand_ins,
    without_words,
    words_in,
)
from navarch.interpreters.masking import MASK, Mask
from navarch.kube import Client
from navarch.member.helm.proxy import kubeconfig_for
from navarch.objects.documents import objects_of, parse_documents
from navarch.objects.identity import SECRET, Key, Obj
from navarch.objects.pointers import pick
from navarch.preview.adoption import MemberReader
from navarch.preview.charts.lookups import LookupProxy
from navarch.preview.charts.variation import RANDOM, Output, without_variation

NO_LOOKUP = "the chart's `lookup` finds nothing in this preview, since "
_ON_A_MEMBER = "--dry-run=server", "--take-ownership", "--disable-openapi-validation"
"""`refusals` checks owners and fields, and names the object."""
_MAX_AT_ONCE = 4
_TIMEOUT_SECONDS = 60
_LOOKUP, _CLOCK = re.compile(rb"lookup\b"), re.compile(rb"(now|ago)\b|\b(date|htmlDate|durationRound)")
_SOURCE = re.compile(rb"^---\n# Source: (.*)\n", re.MULTILINE)


class Rendering(NamedTuple):
    """A release's objects, in Helm's order and with `RANDOM` for what differs from one run to the next."""

    plain: list[Output]
    """These hold Secrets' values."""
    shown: list[Output]
    """The same objects without what comes from secret values. The data of Secrets is left to a `Mask`."""


@dataclass(frozen=True)
class _Job:
    """What Helm renders from. Clusters with equal jobs share the work."""

    likeness: object
    flags: tuple[str, ...]
    member: str
    """The cluster that answers `lookup`. Empty if it finds nothing."""
    release: HelmRelease = field(compare=False)


class _Run(NamedTuple):
    job: _Job
    outputs: list[Output]
    looked_up: Set[str] = frozenset()
    """The data of the Secrets that it has read."""


class _UnansweredError(HelmError):
    """Helm failed, and the member had not answered all that it was asked."""


class _LookupError(HelmError):
    """Helm failed on a member. Its message may quote, in any form, the data that it has `looked_up` there."""

    def __init__(self, message: str, looked_up: Set[str]) -> None:
        super().__init__(message)
        self.looked_up = looked_up


class ChartRenderer:
    """Renders releases. With a client for the hub's `proxy`, a chart's `lookup` reads the member."""

    def __init__(self, hub: Client, proxy: Client | None) -> None:
        self._archives, self._proxy, self._slots = Archives(hub), proxy, asyncio.Semaphore(_MAX_AT_ONCE)
        self._results: dict[object, asyncio.Future[Any]] = {}
        self.blind: dict[tuple[str, str], str] = {}
        """By cluster and release name, why `lookup` found nothing after all."""

    async def render(self, release: HelmRelease, cluster: Cluster, *, upgrade: bool = False) -> Rendering:
        first = await self._first_run(release, cluster, upgrade=upgrade)
        rendering: Rendering = await self._once(("all", first.job), partial(self._render, first))
        return rendering

    async def render_once(
        self, release: HelmRelease, cluster: Cluster, *, upgrade: bool = False
    ) -> list[Output]:
        """As Helm gives it, with nothing hidden."""
        return (await self._first_run(release, cluster, upgrade=upgrade)).outputs

    async def secret_words(self, release: HelmRelease, cluster: Cluster, *, upgrade: bool) -> set[str]:
        """The words in the release's objects that come of Secrets."""
        first = await self._first_run(release, cluster, upgrade=upgrade)
        if not (release.spec.secret_values or first.looked_up):
            return set()
        plain, shown = await self.render(release, cluster, upgrade=upgrade)
        return words_in(plain) - words_in(shown)

    async def _once(self, key: object, work: Callable[[], Awaitable[Any]]) -> Any:
        if key not in self._results:
            self._results[key] = asyncio.ensure_future(work())
        return await self._results[key]

    async def _archive(self, release: HelmRelease) -> bytes:
        archive: bytes = await self._once(digest := release.spec.digest, partial(self._archives.get, digest))
        return archive

    async def _first_run(self, release: HelmRelease, cluster: Cluster, *, upgrade: bool) -> _Run:
        """Helm asks a member only about kinds that it serves, which those of a new CRD are not."""
        spec, values = release.spec, msgspec.json.encode(release.spec.values)
        likeness = release.metadata.name, spec.digest, spec.secret_values, values
        alone = _Job(likeness, _flags(release, cluster, upgrade=upgrade), "", release)
        place = cluster.name, release.metadata.name
        if self._proxy is None or not await self._may_call(release, _LOOKUP):
            return await self._checked_run(alone)
        if not cluster.ready:
            self.blind[place] = "the member is not ready"
            return await self._checked_run(alone)
        try:
            return await self._checked_run(replace(alone, member=cluster.name))
        except _UnansweredError:
            self.blind[place] = "you may not read the member, or it does not answer"
            return await self._checked_run(alone)
        except HelmError:
            with suppress(HelmError):
                run = await self._checked_run(alone)
                kinds = {f"{found.manifest['apiVersion']}/{found.manifest['kind']}" for found in run.outputs}
                if not kinds <= set(_apis(cluster)):
                    self.blind[place] = "the member does not serve all of its kinds yet"
                    return run
            raise

    async def _may_call(self, release: HelmRelease, function: re.Pattern[bytes]) -> bool:
        """Whether the chart names the function, or its values do for `tpl`, or it has a packed subchart."""
        archive = await self._archive(release)

        def search() -> bool:
            files = gzip.decompress(archive)
            return b".tgz\0" in files or bool(function.search(files))

        in_chart = await self._once((function, release.spec.digest), partial(asyncio.to_thread, search))
        return bool(in_chart or function.search(msgspec.json.encode(release.spec.values)))

    async def _checked_run(self, job: _Job) -> _Run:
        run: _Run = await self._once(job, partial(self._run_hiding_errors, job))
        return run

    async def _run_hiding_errors(self, job: _Job) -> _Run:
        spec = job.release.spec
        try:
            return await self._run(job, spec.values)
        except HelmError as error:
            looked_up = error.looked_up if isinstance(error, _LookupError) else frozenset()
            if not (spec.secret_values or looked_up) or isinstance(error, _UnansweredError):
                raise
            message, other_error = str(error), ""
        try:
            await self._run(job, with_stand_ins(spec.values, spec.secret_values), changes_secrets=True)
        except HelmError as error:
            other_error = str(error)
        raise HelmError(shared_part(message, other_error, await self._public_words(job.release, looked_up)))

    async def _public_words(self, release: HelmRelease, looked_up: Set[str]) -> set[str]:
        archive = await self._archive(release)
        return await asyncio.to_thread(public_words, archive, release.spec, release.metadata.name, looked_up)

    async def _render(self, first: _Run) -> Rendering:
        job, spec = first.job, first.job.release.spec
        if await self._may_call(job.release, _CLOCK):
            await asyncio.sleep(1 - time.time() % 1)  # A time of day then differs too.
        second = (await self._run_hiding_errors(job)).outputs
        plain = without_variation(first.outputs, second, RANDOM)
        if not (spec.secret_values or first.looked_up):
            return Rendering(plain, plain)
        others = with_secrets_changed(spec.values, spec.secret_values, shifted)
        try:
            third = (await self._run(job, others, changes_secrets=True)).outputs
        except HelmError:  # The chart takes only certain values.
            shown = await self._only_known_words(first, plain)
        else:
            shown = without_variation(plain, without_variation(third, second, RANDOM), MASK)
        return Rendering(plain, list(map(_with_data, shown, plain)))

    async def _only_known_words(self, run: _Run, outputs: list[Output]) -> list[Output]:
        """The outputs with only those words that the chart's files or its plain values have."""
        known = await self._public_words(run.job.release, run.looked_up) | words_in(RANDOM)
        hide = partial(without_words, hidden=words_in([found.manifest for found in outputs]) - known)
        return [output._replace(manifest=_searched(output.manifest, hide)) for output in outputs]

    async def _run(self, job: _Job, values: Obj, *, changes_secrets: bool = False) -> _Run:
        release = job.release
        files = InMemory(await self._archive(release)), "--values", InMemory(msgspec.json.encode(values))
        helm = partial(
            run_helm, "template", release.metadata.name, *files, *job.flags, seconds=_TIMEOUT_SECONDS
        )
        async with self._slots:
            if not (job.member and self._proxy):
                return _Run(job, _outputs(await helm()))
            member = MemberReader(self._proxy, prefix := proxy_path(job.member), "")
            lookups = LookupProxy(client=member, prefix=prefix, changes_secrets=changes_secrets)
            async with lookups.serve() as url:
                try:
                    text = await helm(*_ON_A_MEMBER, env={"KUBECONFIG": InMemory(kubeconfig_for(url))})
                except HelmError as error:
                    if lookups.was_refused:
                        raise _UnansweredError("the member did not answer Helm") from None
                    raise _LookupError(str(error).replace(url, ""), lookups.looked_up) from None
        return _Run(job, _outputs(text), lookups.looked_up)


async def rendered_objects(
    hub: Client, manifest: Obj, cluster_name: str, *, show_secrets: bool
) -> tuple[list[Obj], list[str]]:
    """The answer of `navarch render` for a chart's copy, and its warnings."""
    release, renderer = load(HelmRelease, manifest), ChartRenderer(hub, hub)
    if (found := await hub.get(resource_of(served.CLUSTER), cluster_name)) is None:
        raise NavarchError(f"the fleet has no cluster {cluster_name}")
    if show_secrets:
        objects = [output.manifest for output in await renderer.render_once(release, load(Cluster, found))]
    else:
        plain, shown = await renderer.render(release, load(Cluster, found))
        mask = Mask(output.manifest for output in plain)
        objects = [mask.manifest(output.manifest) for output in shown]
    return objects, [NO_LOOKUP + why for why in renderer.blind.values()]


def _apis(cluster: Cluster) -> list[str]:
    groups = cluster.status.api_enablements
    kinds = (f"{found.group_version}/{it.kind}" for found in groups for it in found.resources)
    return sorted((*(found.group_version for found in groups), *kinds))


def _flags(release: HelmRelease, cluster: Cluster, *, upgrade: bool) -> tuple[str, ...]:
    spec, status = release.spec, cluster.status
    switches = {
        f"--namespace={spec.target_namespace}": True,
        f"--kube-version={status.kubernetes_version}": status.kubernetes_version,
        "--is-upgrade": upgrade,
        "--no-hooks": spec.disable_hooks,
        "--include-crds": not spec.skip_crds and (spec.replace_crds or not upgrade),
    }
    apis = (f"--api-versions={name}" for name in _apis(cluster))
    return (*(flag for flag, is_on in switches.items() if is_on), *apis)


def _outputs(text: bytes) -> list[Output]:
    """Leaves out tests. Helm's `--skip-tests` would also drop a hook that runs at other events too."""
    parts, outputs = _SOURCE.split(text), []
    for name, content in zip(parts[1::2], parts[2::2], strict=True):
        source = name.decode(errors="replace")
        try:
            documents = parse_documents(content, source)
        except NavarchError:  # The parser's words might quote a Secret.
            raise NavarchError(f"{source} gives YAML that cannot be read") from None
        for document in filterfalse(is_test_hook, documents):
            for obj in objects_of(document):
                metadata = obj["metadata"] if isinstance(obj.get("metadata"), dict) else {}
                name = metadata.get("name") or metadata.get("generateName") or ""
                outputs.append(Output(source, obj | {"metadata": metadata | {"name": str(name)}}))
    return outputs


def _with_data(shown: Output, plain: Output) -> Output:
    """A Secret gets its data back, so that a diff can say which keys change."""
    if Key.of(plain.manifest).group_kind != SECRET:
        return shown
    return shown._replace(manifest=shown.manifest | pick(plain.manifest, "data", "stringData"))


def _searched(value: Any, hide: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _searched(item, hide) for key, item in value.items()}
    if isinstance(value, list):
        return [_searched(item, hide) for item in value]
    is_text_or_number = isinstance(value, str | int | float) and not isinstance(value, bool)
    return hidden if is_text_or_number and (hidden := hide(str(value))) != str(value) else value
