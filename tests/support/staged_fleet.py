"""The hub's own controllers on the simulator, with members that hold copies and a clock that tests move."""

import asyncio
import itertools
import json
from contextlib import AsyncExitStack
from datetime import timedelta

from msgspec.structs import replace

from navarch.api import marks
from navarch.api.delivery import Action, Drop, Report
from navarch.api.installation import hub_manifests
from navarch.api.kinds.copies import Cause
from navarch.api.model import dump
from navarch.api.served import RESOURCE_BINDING
from navarch.hub.controllers.binding.controller import BindingController
from navarch.hub.controllers.release import ReleaseController
from navarch.member.helm.drops import AWAITS_BRAKE, is_allowed
from navarch.objects.clock import format_time, utc_now
from navarch.objects.identity import Key, annotations_of, clone
from navarch.objects.patches import apply_merge_patch
from navarch.planner.placement.binding_metadata import rollout_id
from navarch.planner.rollout.policies import orders_for
from navarch.simulator.apiserver import housekeeping
from navarch.simulator.apiserver.catalogs import default_catalog
from navarch.simulator.apiserver.overlay import Overlay
from navarch.simulator.simulation import Simulation
from tests.support.manifests import annotated, cluster, labelled, namespace_named, resource

_ASSUMED = housekeeping.assumed_status(default_catalog(), ())
_CLOCKS = "navarch.hub.controllers.binding.inputs.utc_now", "navarch.hub.controllers.release.utc_now"
_UIDS = itertools.count()


def wave(*clusters, **options):
    return {"clusters": {"clusterNames": list(clusters)}, **options}


def rollout_policy(namespace, *selected, name="waves", waves=(), **spec):
    """Selects templates by name, or with none, everything. With no namespace it is cluster-scoped."""
    selectors = [
        {"apiVersion": found["apiVersion"], "kind": found["kind"], "name": found["metadata"]["name"]}
        for found in selected
    ]
    spec = {
        "resourceSelectors": selectors or [{"apiVersion": "*", "kind": "*"}],
        "waves": list(waves),
        **spec,
    }
    kind = "RolloutPolicy" if namespace else "ClusterRolloutPolicy"
    return resource("navarch.io/v1alpha1", kind, name, namespace, spec=spec)


def definition_of(kind):
    return next(found for found in hub_manifests("hub") if found["spec"]["names"]["kind"] == kind)


def chart(major):
    """As the hub leaves it once it has fetched the archive."""
    source = {"repo": "https://charts.example", "chart": "paint", "version": f"{major}.0.0"}
    pins = [{"source": source, "version": source["version"], "digest": f"sha256:{str(major) * 64}"}]
    spec = source | {"targetNamespace": "team"}
    return resource(
        "apps.clusternet.io/v1alpha1", "HelmChart", "paint", "team", spec=spec, status={"pins": pins}
    )


def _pods(copy):
    return copy.get("spec", {}).get("template")


def version_of(copy):
    """An image's tag, a chart's major version or a ConfigMap's one value. A dash if there is no copy."""
    if copy is None:
        return "-"
    if copy["kind"] == "HelmChart":
        return copy["spec"]["version"][0]
    if pods := _pods(copy):
        return pods["spec"]["containers"][0]["image"].partition(":")[2]
    return next(iter(copy.get("data", {"": "+"}).values()))


class _Member:
    """An image named `bad` is never healthy, and a Job that has one fails. One named `slow` never ends."""

    backlog = 0

    def __init__(self, name, fleet):
        self.name, self.fleet, self.copies = name, fleet, {}
        self.adopted, self.claims = set(), {}
        """The keys of objects that were there first, and by key, the bound claims that a copy owns."""
        self.drops = {}
        """By a chart's major version, the objects and workloads that an upgrade to it removes."""

    def want(self, intent, *, urgent=False):
        asyncio.get_running_loop().call_soon(self._sync, self.fleet.hub.state.dispatch, intent.key)

    def forget(self, key):
        pass

    def reinterpret(self, group_kind):
        pass

    def _sync(self, dispatch, key):
        if self.name in self.fleet.silent or (intent := dispatch.intents(key).get(self.name)) is None:
            return
        self.fleet.overlay.activity += 1
        report = Report(key=key, action=intent.action, can_keep_claims=True)
        if drop := self._refused_drop(intent):
            report = replace(report, drop=drop, error=AWAITS_BRAKE)
        elif intent.action is Action.APPLY:
            report = replace(report, error=self._apply(intent))
        elif intent.action is not Action.HOLD and self.copies.pop(key, None):
            self.fleet.log.append((self.name, key.name, "-"))
        if intent.handling.delete_claims:
            self.claims.pop(key, None)
        if intent.action is Action.REMOVE and intent.handling.keep_data:
            report = replace(report, claims=self.claims.get(key, ()))
        if copy := self.copies.get(key):
            image = _pods(copy)["spec"]["containers"][0]["image"] if _pods(copy) else ""
            report = replace(
                report,
                digest=annotations_of(copy)[marks.DIGEST],
                health="Unhealthy" if image.startswith("bad") else "Healthy",
                causes=(Cause(reason="ErrImagePull", message=image),) if image.startswith("bad") else (),
                created=intent.handling.adopt and key not in self.adopted,
                status=self.fleet.statuses.get(key.name),
                finished=key.kind == "Job" and not image.startswith("slow"),
            )
        dispatch.receive(self.name, report)

    def _refused_drop(self, intent):
        if intent.action is not Action.APPLY or intent.key.kind != "HelmChart":
            return None
        version = version_of(json.loads(intent.manifest))
        objects, workloads = self.drops.get(version, (0, 0))
        drop = Drop(digest=intent.digest, objects=objects, workloads=workloads)
        is_upgrade = version_of(self.copies.get(intent.key)) not in ("-", version)
        return drop if is_upgrade and not is_allowed(intent, drop) else None

    def _apply(self, intent):
        key, new, old = intent.key, json.loads(intent.manifest), self.copies.get(intent.key)
        is_immutable = (
            old and (old.get("immutable") or key.kind == "Job") and version_of(old) != version_of(new)
        )
        if is_immutable and not intent.handling.recreate:
            return "field is immutable"
        if new != old and (old or intent.handling.create):
            self.copies[key] = new
            self.fleet.log.append((self.name, key.name, version_of(new)))
        return ""


class StagedFleet:
    """Clusters a, b and c, and the namespace `team`. `log` has each member write: cluster, name, version."""

    def __init__(self, monkeypatch):
        self.overlay, self.members, self.log, self.silent = Overlay(default_catalog()), {}, [], set()
        self.statuses = {}
        self._runner, self._stack, self._skew = asyncio.Runner(), AsyncExitStack(), timedelta()
        for clock in _CLOCKS:
            monkeypatch.setattr(clock, lambda: utc_now() + self._skew)
        monkeypatch.setattr(Simulation, "_connect", lambda _, name: self._connect(name))
        self.restart()
        self.apply(namespace_named("team"))
        self.join(*"abc")

    def close(self):
        self._runner.run(self._stack.aclose())
        self._runner.close()

    def restart(self, meanwhile=lambda: None):
        """Ends the hub wherever it is, and starts another that knows only what is stored."""

        async def start():
            await self._stack.aclose()
            meanwhile()
            self.hub = await self._stack.enter_async_context(Simulation.of(self.overlay, "hub"))
            for name in self.members:
                self._connect(name)
            await self.hub.state.revisions.sweep(self.hub.state.bindings.store.values())

        self._runner.run(start())
        return self.wait(0)

    def kill_after(self, writes, change):
        """Makes the change, and restarts the hub once it has made so many writes. False if it made fewer."""
        commit, count = self.overlay._commit, itertools.count(1)

        def until_killed(obj, *, gone=False):
            if next(count) > writes:
                self.silent = set(self.members)
                raise _Killed
            return commit(obj, gone=gone)

        self._runner.run(self._change(change, then=lambda: setattr(self.overlay, "_commit", until_killed)))
        del self.overlay._commit
        was_killed, self.silent = bool(self.silent), set()
        self.restart()
        return was_killed

    async def _change(self, change, then):
        change()
        then()
        await self.hub._until_quiet()

    def put(self, *manifests):
        for manifest in manifests:
            obj, key = clone(manifest), Key.of(manifest)
            if old := self.overlay.peek(key):
                kept = {"annotations": annotations_of(old)} if "RolloutPolicy" in key.kind else {}
                obj = apply_merge_patch(
                    obj, {"metadata": kept, "status": obj.get("status") or old.get("status")}
                )
            identity = {"uid": f"uid-{next(_UIDS)}", "creationTimestamp": format_time(utc_now() + self._skew)}
            self.overlay.put(apply_merge_patch(obj, {"metadata": identity}))

    def remove(self, *manifests):
        """The garbage collector takes a template's binding along."""
        for manifest in manifests:
            uid = self.overlay.peek(Key.of(manifest))["metadata"]["uid"]
            self.overlay.remove(Key.of(manifest))
            for key, obj in self.overlay.known().items():
                if any(owner["uid"] == uid for owner in obj["metadata"].get("ownerReferences", ())):
                    self.overlay.remove(key)

    def apply(self, *manifests, delete=()):
        async def change():
            self.remove(*delete)
            self.put(*manifests)
            await self._settle()

        self._runner.run(change())
        return self

    def delete(self, *manifests):
        return self.apply(delete=manifests)

    def join(self, *names):
        found = (labelled(cluster(name), {"name": name}) | {"spec": {"syncMode": "Push"}} for name in names)

        async def change():
            for manifest in found:
                self.overlay.put(housekeeping.joined(manifest, _ASSUMED))
            await self._settle()

        self._runner.run(change())
        return self

    def wait(self, seconds):
        async def later():
            self._skew += timedelta(seconds=seconds)
            await self.hub.consider(self.hub.every_template())
            self.hub._manager[ReleaseController]._refresh_releases()
            await self._settle()

        self._runner.run(later())
        return self

    def order(self, subject, policy, **orders):
        """Gives orders for the rollout of a template, or of a release if the subject is its policy."""
        stored, rollout = self.overlay.peek(Key.of(policy)), self.rollout(subject)
        uid = stored["metadata"]["uid"] if subject is policy else rollout_id(self.binding(subject))
        given = replace(orders_for(annotations_of(stored), uid).applying_to(rollout.serial), **orders)
        annotations = {marks.ORDERS + uid: json.dumps(dump(given))}

        async def change():
            self.overlay.put(apply_merge_patch(stored, {"metadata": {"annotations": annotations}}))
            await self._settle()

        self._runner.run(change())
        return self

    def annotate_binding(self, template, annotation, orders):
        """Leaves an order for each of some clusters, as `navarch brake` and `navarch retained` do."""
        metadata = self.binding(template).metadata
        stored = self.overlay.peek(Key(*RESOURCE_BINDING.group_kind, metadata.namespace, metadata.name))
        self.overlay.put(annotated(stored, {annotation: json.dumps(orders)}))
        return self.restart()

    def approve(self, subject, policy=None):
        assert self.phase(subject) == "AwaitingApproval"
        return self.order(subject, policy or subject, approved_waves=self.rollout(subject).wave + 1)

    def binding(self, template):
        return self.hub.state.bindings.of(Key.of(template))

    def rollout(self, subject):
        key = Key.of(subject)
        if "RolloutPolicy" in key.kind:
            return self.hub.state.policies.rollouts[key.namespace, key.name].status.release
        return self.binding(subject).spec.rollout

    def phase(self, subject):
        return self.rollout(subject).phase

    def versions(self, *templates):
        """One word for each template, with a character for each cluster."""
        members = [self.members[name] for name in sorted(self.members)]
        words = ("".join(version_of(m.copies.get(Key.of(found))) for m in members) for found in templates)
        return " ".join(words)

    def writes(self, *clusters):
        """The writes to these clusters since the last call."""
        log, self.log = self.log, []
        return [f"{name}={version}" for where, name, version in log if where in clusters and name != "team"]

    def stored_revisions(self):
        keys = self.overlay.known()
        return [key for key in keys if key.namespace == marks.SYSTEM_NAMESPACE and "saved" not in key.name]

    def _connect(self, name):
        member = self.members.setdefault(name, _Member(name, self))
        if hub := getattr(self, "hub", None):
            hub.state.dispatch.attach(name, member)

    async def _settle(self):
        async with asyncio.timeout(30):
            await self.hub.settle()
            await self.hub.record_statuses()
            await self.hub.settle()
        assert not self.hub._manager[ReleaseController].queues[0].failures
        assert not self.hub._manager[BindingController].queue.failures


class _Killed(Exception):  # noqa: N818
    """The hub's process has ended, so this write never happened."""
