"""Carries values from the status of an evicted copy to the copies that take over.

The binding keeps the values for as long as those copies exist, so that they outlast the eviction. A value
that cannot be read is recorded as missing, and delays nothing.
"""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from navarch.api.kinds.bindings import BindingSpec, EvictionTask
from navarch.api.kinds.propagation import Failover, StateRule
from navarch.api.scheduling import PreservedState
from navarch.errors import NavarchError
from navarch.interpreters.jsonpath import JsonPathTemplate
from navarch.objects.identity import Obj
from navarch.objects.work import Budget, OverBudgetError, metered
from navarch.planner.model.inputs import Inputs
from navarch.planner.placement.eviction import APPLICATION_FAILURE, Evictions

MAX_VALUE_BYTES = 4096
_UNITS_PER_RULE = 20_000
_MAX_CAUSE_LENGTH = 200


def preserve_state(
    inputs: Inputs, before: BindingSpec, evictions: Evictions, after: BindingSpec
) -> BindingSpec:
    """Records the state of the evictions that begin now, and gives it to the clusters that take over."""
    failover = after.failover
    if not (failover and failover.preserves_state):
        return replace(after, preserved_state=()) if after.preserved_state else after
    given = [state for state in before.preserved_state if state.clusters]
    begun = [task for task in evictions.tasks if task not in before.graceful_eviction_tasks]
    waiting = {state.from_cluster: state for state in before.preserved_state if not state.clusters}
    for task in begun:
        if rules := _rules_for(task, failover):
            inherited = (state.values for state in given if task.from_cluster in state.clusters)
            waiting[task.from_cluster] = _read(inputs, task.from_cluster, rules, next(inherited, {}))
    after = replace(after, graceful_eviction_tasks=tuple(_with_values(after, begun, waiting, before)))

    stayed = {target.name for target in evictions.clusters}
    tasks = {task.from_cluster: task for task in evictions.tasks}
    unclaimed = [waiting[name] for name in sorted(waiting.keys() - stayed)]  # The rest were called off.
    had = stayed | {target.name for target in before.clusters}
    added = [target.name for target in after.clusters if target.name not in had]
    states = [replace(it, clusters=tuple(name for name in it.clusters if name not in added)) for it in given]
    for state, clusters in zip(unclaimed, _pair(len(unclaimed), added), strict=True):
        ongoing = tasks.get(state.from_cluster)
        if clusters and ongoing and ongoing not in begun and (rules := _rules_for(ongoing, failover)):
            # The old copy has run on since its eviction began.
            states.append(replace(_read(inputs, state.from_cluster, rules, state.values), clusters=clusters))
        elif clusters or ongoing or after.unscheduled:
            states.append(replace(state, clusters=clusters))
    return replace(after, preserved_state=tuple(_still_needed(states, len(given), after, failover)))


def _rules_for(task: EvictionTask, failover: Failover) -> Sequence[StateRule]:
    setting = failover.application if task.reason == APPLICATION_FAILURE else failover.cluster
    return setting.state_preservation.entries if setting and setting.state_preservation else ()


def _read(
    inputs: Inputs, cluster: str, rules: Sequence[StateRule], earlier: Mapping[str, str]
) -> PreservedState:
    """The values in a copy's last status. If one is missing, an `earlier` one is better than none."""
    sources = inputs.reports.get(cluster), inputs.stored_copies().get(cluster)
    status = next((source.status for source in sources if source and source.status), None)
    values, missing = {}, {}
    for rule in rules:
        alias = rule.alias_label_name
        if inputs.state_objection:
            missing[alias] = inputs.state_objection
            continue
        try:
            values[alias] = _value(rule.json_path, status)
        except NavarchError as error:
            if alias in earlier:
                values[alias] = earlier[alias]
            else:
                missing[alias] = str(error)[:_MAX_CAUSE_LENGTH]
    return PreservedState(from_cluster=cluster, values=values, missing=missing)


def _value(path: str, status: Obj | None) -> str:
    template = JsonPathTemplate(path)
    if status is None:
        raise NavarchError("the cluster had reported no status")
    try:
        with metered(budget := Budget(_UNITS_PER_RULE)):
            value = template.render(status, strict=True)
    except OverBudgetError:
        if budget.left >= 0:  # It is the decision's budget that is spent.
            raise
        raise NavarchError("its jsonPath takes too much work") from None
    if not value:
        raise NavarchError(f"{path} is empty")
    if len(value.encode()) > MAX_VALUE_BYTES:
        raise NavarchError(f"its value is longer than {MAX_VALUE_BYTES} bytes")
    return value


def _with_values(
    after: BindingSpec,
    begun: Sequence[EvictionTask],
    states: Mapping[str, PreservedState],
    before: BindingSpec,
) -> Iterator[EvictionTask]:
    """The tasks, of which the new ones show their values where Karmada's do."""
    for task in after.graceful_eviction_tasks:
        if task in begun and (state := states.get(task.from_cluster)) and state.values:
            clusters = tuple(target.name for target in before.clusters)
            yield replace(task, preserved_label_state=state.values, clusters_before_failover=clusters)
        else:
            yield task


def _pair(evicted: int, added: Sequence[str]) -> list[tuple[str, ...]]:
    """One new cluster for each evicted copy, in order. The last gets any that are left over."""
    return [tuple(added[at : at + 1 if at < evicted - 1 else None]) for at in range(evicted)]


def _still_needed(
    states: Sequence[PreservedState], given: int, spec: BindingSpec, failover: Failover
) -> Iterator[PreservedState]:
    """The states without the clusters that have lost their copy, and without the rules that are gone."""
    settings = (setting.state_preservation for setting in (failover.application, failover.cluster) if setting)
    aliases = {rule.alias_label_name for setting in settings if setting for rule in setting.entries}
    present = {target.name for target in spec.clusters} | spec.evicting_clusters()
    for at, state in enumerate(states):
        clusters = tuple(name for name in state.clusters if name in present)
        values, missing = (
            {k: v for k, v in part.items() if k in aliases} for part in (state.values, state.missing)
        )
        if (values or missing) and (clusters or at >= given):
            yield replace(state, clusters=clusters, values=values, missing=missing)
