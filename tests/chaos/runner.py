"""Plays a script on a fleet, and judges what the fleet does."""

import json
import threading
import time
from collections import Counter, defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace

from tests.chaos import charts, checks, manifests, releases, services
from tests.chaos.administrator import Administrator
from tests.chaos.faults import FAULTS, cordoned_node
from tests.chaos.model import MEMBERS, World
from tests.chaos.rig import OUTAGE, RECOVERY_TIMEOUT_SECONDS
from tests.chaos.script import LONG, Drift, Edit, Fault, Order, Restore, StalledMove
from tests.chaos.watcher import Watcher
from tests.support.manifests import namespace_named, propagation_policy, secret
from tests.support.repositories import http_repository

MAX_FAULTS_AT_ONCE = 3
STEP_SECONDS = 0.3
_STEPS_SHOWN = 40
_TIDY_SECONDS = 2
_UNPACED = charts.ChartEdit, charts.ChartDrift, services.Backends
_STALLED_MOVE_SECONDS = 8
"""Well beyond the time for which the hub delays any removal, to see what else changes with it."""


class ViolationError(AssertionError):
    pass


class Runner:
    def __init__(self, rig, script, say=lambda _: None):
        self.rig, self.script = rig, script
        self.world = World(namespace=script.start.namespace)
        self.faults, self.changes = Counter(), Counter()
        self.watcher = self.administrator = None
        self._say, self._began = say, time.monotonic()
        self._journal = rig.folder / "logs" / "steps.log"
        self._steps = deque(maxlen=_STEPS_SHOWN)
        # Writes to one server keep their order, and wait for no other server.
        self._lanes = {name: ThreadPoolExecutor(1) for name in (*rig.servers, "orders")}
        self._faulting = ThreadPoolExecutor(MAX_FAULTS_AT_ONCE)
        self._room = threading.Semaphore(MAX_FAULTS_AT_ONCE)
        self._victims = defaultdict(threading.Lock)
        self._pending, self._tidied = [], 0
        self._upgrade, self._backends = releases.Upgrade(), services.Backends()
        self._charts, self._servers = {}, ExitStack()
        self._repository = self._servers.enter_context(http_repository(*charts.VERSIONS)).url

    def prepare(self):
        rig, namespace = self.rig, namespace_named(self.world.namespace)
        self.watcher = Watcher(rig, self.world, self._note)
        self.administrator = Administrator(rig, self.watcher, self._note)
        rig.before_compaction = self.watcher.catch_up
        rig.hub.create(
            namespace, manifests.WIDGETS, propagation_policy(manifests.WIDGETS), manifests.FAILOVER
        )
        for member in MEMBERS:
            rig.servers[member].wait_for(namespace)
            rig.servers[member].create(manifests.local_claim(self.world))
        self.administrator.supply_volumes(self.world)
        self.edit(World(namespace=self.world.namespace, foreign=self.script.start.foreign))
        self._finish()
        self.edit(self.script.start, is_first=True)
        rig.hub.create(namespace_named(charts.NAMESPACE))
        self._edit_charts(self.script.charts.start)
        rig.hub.create(namespace_named(releases.NAMESPACE))
        releases.install(rig.hub)
        rig.hub.create(namespace_named(services.NAMESPACE))
        services.declare(rig.hub, self._backends)
        self.settle()
        self.forget_the_past()

    def play(self, *, quiet_seconds=2):
        for number, round_ in enumerate(self.script.rounds, 1):
            for step in round_.opening:
                self.take(step)
                self._finish()
            for step in round_.steps:
                self.take(step)
                time.sleep(0 if isinstance(step, _UNPACED) else STEP_SECONDS)
            self._finish()
            healed = time.monotonic()
            self.settle()
            self._say(
                f"Round {number} of {len(self.script.rounds)}: "
                f"the fleet settled in {time.monotonic() - healed:.0f} s."
            )
            self.changes["remove retained"] += self.administrator.remove_a_retained_copy(self.world)
            self.check_plan()
            self.check_quiet(quiet_seconds)
            self.forget_the_past()

    def take(self, step):
        self._raise_if_violated()
        match step:
            case Fault():
                self._room.acquire()
                self.faults[step.name, step.seconds >= LONG[0]] += 1
                self._pending.append(self._faulting.submit(self._inflict, step))
            case Edit():
                self._step(step)
                self.changes[step.name] += 1
                self.edit(step.world)
            case Drift():
                self._step(step)
                self.changes["drift"] += 1
                self._submit(step.place, self._drift, step)
            case charts.ChartEdit():
                self._step(step)
                self.changes[step.name] += 1
                self._edit_charts(step.charts)
            case charts.ChartDrift():
                self._step(step)
                self.changes["chart drift"] += 1
                self._submit(step.place, self._drift_chart, step.place)
            case releases.Upgrade():
                self._step(step)
                self.changes["release upgrade"] += 1
                self._upgrade = step
                self._submit(releases.ON_HUB, releases.upgrade, self.rig.hub, step)
            case services.Backends():
                self._step(step)
                self.changes["shared Service"] += 1
                self._backends = step
                self._submit(services.ON_HUB, services.declare, self.rig.hub, step)
            case Order():
                self._step(step)
                self.changes["order"] += 1
                self._pending.append(self._lanes["orders"].submit(self.administrator.give, *step.words))
            case Restore():
                self.changes["restore"] += 1
                self._restore(step)
            case StalledMove():
                self._step(step)
                self.changes["stalled move"] += len(step.apps)
                self._stall_move(step)

    def edit(self, world, *, is_first=False):
        before, self.world = self.world, world
        with self.watcher.judge() as judge:
            (judge.settle if is_first else judge.declare)(world)
        self._apply(before, world)

    def settle(self, timeout=RECOVERY_TIMEOUT_SECONDS):
        self._finish()
        self._until_none(self._problems, "the fleet did not end as planned", timeout)
        self._note("settled")

    def forget_the_past(self):
        """For a settled fleet: no earlier edit or taint accounts for what the hub does from now on."""
        self.watcher.catch_up()
        with self.watcher.judge() as judge:
            judge.settle(self.world)
            self.watcher.charts.settle()

    def check_plan(self, timeout=30):
        self._until_none(lambda: checks.in_a_plan(self.rig, self.world), "changes are left", timeout)

    def check_quiet(self, seconds, timeout=60):
        self._until_none(lambda: checks.writes_within(self.rig, seconds), "the fleet is not quiet", timeout)
        self.settle(timeout)

    def check_logs(self):
        self._until_none(lambda: checks.in_the_logs(self.rig), "a program was surprised", 0)

    def close(self):
        for pool in (self._faulting, *self._lanes.values()):
            pool.shutdown(wait=False, cancel_futures=True)
        self._servers.close()

    def _restore(self, step):
        """The hub has to hold by itself. It is then given the newer manifests, as from Git, and released."""
        before, snapshot = self.world, self.rig.store.snapshot("hub")
        for edit in step.edits:
            self.take(edit)
        self.settle()
        self.forget_the_past()
        self._step(step)
        with self.watcher.judge() as judge:
            judge.is_hub_held = True
        self.rig.restore_hub(snapshot)
        self._until_none(self._unless_held, "the hub did not notice its restore", RECOVERY_TIMEOUT_SECONDS)
        self._apply(before, self.world)
        self._finish()
        self.watcher.catch_up()
        with self.watcher.judge() as judge:
            judge.is_hub_held = False
        self._until_none(self._release, "the restore was not released", RECOVERY_TIMEOUT_SECONDS)
        self.settle()
        self.forget_the_past()

    def _stall_move(self, step):
        before = self.world
        moved = {name: replace(before.apps[name], targets={step.member: 1}) for name in step.apps}
        with cordoned_node(self.rig, step.member):
            self.edit(replace(before, apps=before.apps | moved))
            self._finish()
            time.sleep(_STALLED_MOVE_SECONDS)
            self.edit(before)
            self.settle()
        self.forget_the_past()

    def _unless_held(self):
        result = self.rig.navarch("restore", "status", "-o", "json")
        if result.returncode or not json.loads(result.stdout)["holds"]:
            yield f"navarch restore status says: {result.stdout}{result.stderr}"

    def _release(self):
        if not self.administrator.give("restore", "release", "--yes"):
            yield "navarch restore release fails"

    def _edit_charts(self, new):
        before, self._charts = self._charts, new
        with self.watcher.judge():
            self.watcher.charts.declare(new)
        self._write_changes(*(charts.declared(declared, self._repository) for declared in (before, new)))

    def _drift_chart(self, place):
        with suppress(*OUTAGE):
            self.rig.servers[place.server].delete(secret(charts.NAMESPACE, place.name))

    def _apply(self, old_world, new_world):
        self._write_changes(manifests.declared(old_world), manifests.declared(new_world))

    def _write_changes(self, before, after):
        for place, manifest in after.items():
            if manifest != before.get(place):
                self._submit(place, self._write, place, manifest)
        for place in before.keys() - after.keys():
            self._submit(place, self._delete, place, before[place])

    def _problems(self):
        if time.monotonic() > self._tidied + _TIDY_SECONDS:
            self.administrator.tidy(self.world)
            if charts.is_braked(self.rig):
                self.administrator.give("brake", "release")
            self._approve_the_release()
            self._tidied = time.monotonic()
        held = checks.held_by_members(self.rig, self.world)
        yield from checks.against_the_model(self.world, held)
        yield from checks.in_the_hubs_records(self.rig.hub, self.world, held)
        yield from charts.problems(self.rig, self._charts)
        yield from releases.problems(self.rig, self._upgrade, self.watcher.release.approved)
        yield from services.problems(self.rig, self._backends)
        self.watcher.catch_up()
        if exited := [name for name in self.rig.programs if not self.rig.pid(name)]:
            raise self._violation(f"{', '.join(exited)} exited")

    def _approve_the_release(self):
        """Only a settled fleet gets an approval, so during faults nothing of it may change in production."""
        if not self._upgrade.is_bad and releases.awaits_approval(self.rig, self._upgrade):
            self.watcher.catch_up()
            with self.watcher.judge():
                self.watcher.release.approved = self._upgrade.edition
            self.administrator.give("rollout", "approve", "shop", "-n", releases.NAMESPACE)

    def _until_none(self, find, headline, timeout):
        deadline = time.monotonic() + timeout
        while True:
            try:
                problems = list(find())
            except OUTAGE as error:
                problems = [str(error)]
            self._raise_if_violated()
            if not problems:
                return
            if time.monotonic() > deadline:
                raise self._violation("\n  ".join([f"{headline} after {timeout} s:", *problems]))
            self._note(f"  waiting: {problems[0]}")
            time.sleep(1)

    def _inflict(self, fault):
        """A link or a process has one fault at a time."""
        try:
            source, arrow, rest = fault.target.partition(">")
            target = (
                self.rig.replica(source) + arrow + rest if source in ("leader", "standby") else fault.target
            )
            with self._victims[target.removesuffix(">etcd")]:
                self._step(f"{fault}{'' if target == fault.target else f', which is {target}'}")
                FAULTS[fault.name](self.rig, target, fault.seconds)
                self._note(f"over: {fault.name} {target}")
        finally:
            self._room.release()

    def _submit(self, place, work, *arguments):
        self._pending.append(self._lanes[place.server].submit(self.rig.persist, lambda: work(*arguments)))

    def _write(self, place, manifest):
        stored = self.rig.servers[place.server].apply(manifest, manager="kubectl")
        self._note(f"  wrote {place}")
        if place.server != "hub":
            with self.watcher.judge() as judge:
                judge.protect(stored)

    def _delete(self, place, manifest):
        server = self.rig.servers[place.server]
        if found := server.get(manifest):
            if place.server != "hub":
                with self.watcher.judge() as judge:
                    judge.excuse(found)
            options = {"preconditions": {"uid": found["metadata"]["uid"]}, "propagationPolicy": "Background"}
            server.request("DELETE", server.path(manifest), options)
            self._note(f"  deleted {place}")

    def _drift(self, drift):
        """One try, since a later one might find the copy of a later step."""
        place, manifest = drift.place, manifests.named(self.world, drift.place.kind, drift.place.name)
        with suppress(*OUTAGE):
            if drift.delete:
                self._delete(place, manifest)
            else:
                self.rig.servers[place.server].patch(manifest, manifests.vandalism(place.kind))

    def _finish(self):
        while self._pending:
            self._raise_if_violated()
            time.sleep(0.05)

    def _raise_if_violated(self):
        for work in [future for future in self._pending if future.done()]:
            self._pending.remove(work)
            if error := work.exception():
                raise self._violation(f"a step failed: {error!r}") from error
        if violations := self.watcher.violations:
            self.watcher.violations = []
            raise self._violation("\n".join(violations))

    def _violation(self, what):
        self._note(f"FAILED: {what}")
        steps = "\n  ".join([f"The last steps of seed {self.script.seed}:", *self._steps])
        return ViolationError(f"{what}\n\n{steps}\n\nAll the steps and logs are in {self._journal.parent}")

    def _step(self, step):
        self._steps.append(self._note(step))

    def _note(self, event):
        now = time.time()
        line = f"{time.strftime('%H:%M:%S', time.gmtime(now))}.{int(now % 1 * 1000):03} {event}"
        with self._journal.open("a") as journal:
            journal.write(line + "\n")
        return line
