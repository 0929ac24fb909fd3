"""Runs one interpreter operation on objects from files, for `navarch interpret`."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import msgspec

from navarch.api.delivery import PER_CLUSTER_STATUS
from navarch.api.kinds.copies import CopyStatus, Health
from navarch.api.kinds.customizations import Customization
from navarch.api.marks import STATUS_MODE
from navarch.api.model import Model, dump, load
from navarch.api.served import CUSTOMIZATION, WEBHOOK_CONFIGURATION
from navarch.api.webhooks.calls import WebhookCaller, refs_of
from navarch.api.webhooks.configuration import WebhookConfiguration
from navarch.errors import NavarchError
from navarch.interpreters.aggregation import is_managed_by_tool
from navarch.interpreters.builtin import BUILT_IN
from navarch.interpreters.components.kind import ComponentKind
from navarch.interpreters.custom import operations
from navarch.interpreters.custom.customized import Customized
from navarch.interpreters.custom.definitions import defined_kind
from navarch.interpreters.custom.operations import OPERATIONS, Operation
from navarch.interpreters.custom.scripts import Script, script_error, sources_of
from navarch.interpreters.custom.shipped import SHIPPED
from navarch.interpreters.interpreter import Interpreter, Share, Workload, run_interpreter
from navarch.interpreters.lua.runner import Runner
from navarch.interpreters.registry import Interpreters
from navarch.interpreters.status import count, is_behind
from navarch.objects.clock import utc_now
from navarch.objects.identity import CRD, GroupKind, Obj, annotations_of
from navarch.objects.pointers import dig, put

PASS, UNSET, NOT_CALLED = "PASS", "UNSET", "NOT CALLED"


class StatusItem(Model, frozen=True, kw_only=True):
    """An entry of a binding's aggregatedStatus, as a person may write it."""

    cluster_name: str = ""
    applied: bool | None = None
    applied_message: str = ""
    health: Health | None = None
    status: dict[str, Any] | None = None
    stale: bool = False


@dataclass(frozen=True)
class Question:
    """An operation to run, with its arguments."""

    operation: Operation[Any]
    obj: Obj
    copy: Obj
    """The observed copy, for Retain."""
    items: Sequence[StatusItem]
    """The reported statuses, for AggregateStatus."""
    replicas: int
    """The desired replicas, for ReviseReplica."""


class CheckResults(NamedTuple):
    """Whether each operation of one customization or shipped interpreter loads."""

    source: str
    target: str
    by_operation: dict[str, str]


def find_operation(name: str) -> Operation[Any]:
    for operation in OPERATIONS:
        if operation.name.lower() == name.lower():
            return operation
    raise NavarchError(f"there is no operation {name!r}: use {', '.join(known.name for known in OPERATIONS)}")


def read_items(documents: Sequence[Any]) -> list[StatusItem]:
    listed = [item for value in documents for item in (value if isinstance(value, list) else [value])]
    try:
        return msgspec.convert(listed, list[StatusItem])
    except msgspec.ValidationError as error:
        raise NavarchError(f"the status file does not hold aggregatedStatus items: {error}") from None


def _kind(obj: Obj) -> GroupKind:
    return GroupKind.of(obj["apiVersion"], obj["kind"])


def _customizations(objects: Sequence[Obj]) -> Iterator[Customization]:
    for obj in objects:
        name = f"{obj['kind']} {dig(obj, 'metadata', 'name') or 'without a name'}"
        if _kind(obj) == CUSTOMIZATION.group_kind:
            try:
                customization = load(Customization, obj)
            except msgspec.ValidationError as error:
                raise NavarchError(f"{name}: {error}") from None
            known = {field.encode_name for field in msgspec.structs.fields(customization.spec.customizations)}
            if unknown := obj["spec"]["customizations"].keys() - known:
                raise NavarchError(f"{name}: there is no operation {min(unknown)}")
            if not customization.spec.target.api_version or not customization.spec.target.kind:
                raise NavarchError(f"{name}: spec.target needs an apiVersion and a kind")
            yield customization
        elif _kind(obj) not in (CRD, WEBHOOK_CONFIGURATION.group_kind):
            raise NavarchError(f"{name} is not a {CUSTOMIZATION.kind} or a {WEBHOOK_CONFIGURATION.kind}")


def check_customizations(objects: Sequence[Obj]) -> Iterator[CheckResults]:
    with closing(Runner()) as runner:
        for customization in list(_customizations(objects)):
            verdicts = {operation.name: UNSET for operation in OPERATIONS}
            for source in sources_of(customization):
                error = Script(source, runner).check()
                verdicts[source.operation.name] = f"ERROR: {error}" if error else PASS
            target = customization.spec.target
            yield CheckResults(customization.metadata.name, f"{target.api_version} {target.kind}", verdicts)


def check_webhooks(configurations: Sequence[WebhookConfiguration]) -> Iterator[CheckResults]:
    """Which operations each rule covers. Only a call about an object shows whether the webhook works."""
    for ref in refs_of(configurations):
        for rule in ref.rules:
            target = " ".join(map(",".join, (rule.api_groups, rule.api_versions, rule.kinds))).strip()
            names = (operation.name for operation in OPERATIONS)
            verdicts = {name: NOT_CALLED if rule.covers_operation(name) else UNSET for name in names}
            yield CheckResults(ref.name, target, verdicts)


def check_shipped() -> Iterator[CheckResults]:
    for group_kind, shipped in SHIPPED.items():
        counted = shipped.replica_field is not None
        lacks: set[Operation[Any]] = set() if counted else {operations.REPLICAS, operations.REVISE}
        if not isinstance(shipped, ComponentKind):
            lacks.add(operations.COMPONENTS)
        verdicts = {operation.name: UNSET if operation in lacks else PASS for operation in OPERATIONS}
        yield CheckResults("shipped", f"{group_kind.group} {group_kind.kind}", verdicts)


async def answer(
    question: Question,
    given: Sequence[Obj] | None,
    webhooks: Sequence[WebhookConfiguration],
    caller: WebhookCaller,
) -> Obj:
    """Run the operation and name its results. Uses only `given` or, with None, only what Navarch ships."""
    group_kind = _kind(question.obj)
    with closing(Interpreters()) as interpreters:
        known = _load(interpreters, given) if given is not None else {*SHIPPED, *BUILT_IN}
        interpreters.set_webhooks(refs_of(webhooks))
        interpreters.webhooks.caller = caller
        operation, interpreter = question.operation, interpreters.get(group_kind)
        if isinstance(interpreter, Customized) and interpreter.handlers(operation, question.obj):
            run = partial(_run_handler, question, interpreter)
            return _named_results(operation, await run_interpreter(interpreter, run))
        if group_kind in known:
            run = partial(_run_native, question, interpreter)
            return _named_results(operation, await run_interpreter(interpreter, run))
    if given is None:
        raise NavarchError(f"Navarch ships no interpreter for {group_kind}: give its scripts or CRD with -f")
    raise NavarchError(
        f"no customization or webhook given with -f has {question.operation.name} for {group_kind}"
    )


def _load(interpreters: Interpreters, given: Sequence[Obj]) -> set[GroupKind]:
    """Load the customizations and CRDs, and return the kinds of the CRDs."""
    interpreters.set_customizations(_customizations(given))
    for name, conflict in interpreters.problems().items():
        raise NavarchError(script_error(name, conflict))
    definitions = [obj for obj in given if _kind(obj) == CRD]
    try:
        for crd in definitions:
            interpreters.set_definition(crd)
    except (AttributeError, LookupError, TypeError):
        raise NavarchError("a CustomResourceDefinition lacks a valid group, kind or versions") from None
    return set(map(defined_kind, definitions))


def _run_handler(question: Question, interpreter: Customized) -> Any:
    if question.operation is operations.DEPENDENCIES:
        return interpreter.dependencies(question.obj)
    extra: dict[Operation[Any], list[Any]] = {
        operations.RETAIN: [question.copy],
        operations.REVISE: [question.replicas],
        operations.AGGREGATE: [[dump(item) for item in question.items] or None],
    }
    handler = interpreter.handlers(question.operation, question.obj)[0]
    return handler.run(question.obj, *extra.get(question.operation, ()))


def _run_native(question: Question, interpreter: Interpreter) -> Any:
    obj = question.obj
    match question.operation:
        case operations.RETAIN:
            manifest = interpreter.retain(obj, question.copy)
            for _, *rest in interpreter.member_fields:  # A server-side apply would leave these in the spec.
                path = "spec", *rest
                if (value := dig(question.copy, *path)) is not None and dig(manifest, *path) is None:
                    put(manifest, path, value)
            return manifest
        case operations.REPLICAS:
            workload = interpreter.workload(obj)
            return workload if workload and not workload.components else Workload(0)
        case operations.COMPONENTS:
            workload = interpreter.workload(obj)
            return (workload.components or None) if workload else None
        case operations.REVISE:
            return interpreter.revise(obj, Share(question.replicas))
        case operations.REFLECT:
            return interpreter.reflect(obj) or {}
        case operations.AGGREGATE:
            copies = [_copy_status(item, obj, interpreter) for item in question.items]
            mode = annotations_of(obj).get(STATUS_MODE)
            per_cluster = mode == PER_CLUSTER_STATUS if mode else is_managed_by_tool(obj)
            status = interpreter.aggregate(obj, copies, per_cluster=per_cluster, now=utc_now())
            return obj if status is None else obj | {"status": status}
        case operations.HEALTH:
            return interpreter.health(obj) == "Healthy"
        case operations.DEPENDENCIES:
            return interpreter.dependencies(obj)
    return None


def _copy_status(item: StatusItem, template: Obj, interpreter: Interpreter) -> CopyStatus:
    """Derive from an item's status what a hub would know from its own records."""
    status = item.status or {}
    made_from = {"observedGeneration": status.get("resourceTemplateGeneration")}
    copy = {
        "metadata": {"generation": count(status, "generation")},
        "spec": {"replicas": count(status, "replicas")},
        "status": status,
    }
    return CopyStatus(
        cluster_name=item.cluster_name,
        applied=item.applied is not False
        and not is_behind(made_from, count(template, "metadata", "generation")),
        health=item.health or interpreter.health(copy),
        status=item.status,
        stale=item.stale,
    )


def _named_results(operation: Operation[Any], result: Any) -> Obj:
    values = (result.replicas, result.requirements) if isinstance(result, Workload) else (result,)
    named: Obj = msgspec.json.decode(msgspec.json.encode(dict(zip(operation.results, values, strict=True))))
    return named
