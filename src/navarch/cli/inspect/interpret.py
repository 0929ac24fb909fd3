"""`navarch interpret`: checks and runs interpreters with no cluster."""

import asyncio
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Annotated

import typer

from navarch.admin.webhooks.endpoints import WebhookEndpoints
from navarch.api.model import load
from navarch.api.served import WEBHOOK_CONFIGURATION
from navarch.api.webhooks.configuration import WebhookConfiguration
from navarch.cli.files import read_documents, read_objects
from navarch.cli.options import Recursive
from navarch.errors import NavarchError
from navarch.interpreters import offline
from navarch.interpreters.custom import operations
from navarch.objects.documents import dump_yaml
from navarch.objects.identity import GroupKind, Obj
from navarch.simulator.apiserver.validation import validated

commands = typer.Typer()


@commands.command()
def interpret(
    filenames: Annotated[
        list[str] | None,
        typer.Option(
            "-f",
            "--filename",
            help="A file or folder of customizations, webhooks and CRDs, or - for standard input. "
            "Default: the interpreters that Navarch ships.",
        ),
    ] = None,
    recursive: Recursive = False,
    check: Annotated[bool, typer.Option("--check", help="Load each script and report its faults.")] = False,
    operation_name: Annotated[
        str,
        typer.Option(
            "--operation",
            help="Retain, InterpretReplica, InterpretComponent, ReviseReplica, InterpretStatus, "
            "AggregateStatus, InterpretHealth or InterpretDependency.",
        ),
    ] = "",
    desired_file: Annotated[str, typer.Option(help="The object as the hub has it.")] = "",
    observed_file: Annotated[str, typer.Option(help="The object as a member has it.")] = "",
    status_file: Annotated[str, typer.Option(help="The aggregatedStatus items, for AggregateStatus.")] = "",
    desired_replica: Annotated[
        int, typer.Option(min=0, max=2**31 - 1, help="The share, for ReviseReplica.")
    ] = 0,
) -> None:
    """Check or try out an interpreter, with no cluster. A webhook given with -f is called from here."""
    if check == bool(operation_name):
        raise NavarchError("give either --check or --operation")
    if [*(filenames or ()), desired_file, observed_file, status_file].count("-") > 1:
        raise NavarchError("only one file can come from standard input")
    given = read_objects(filenames, recursive=recursive) if filenames else None
    if given == []:
        raise NavarchError("the files given with -f hold no object")
    webhooks = _webhook_configurations(given or ())
    if check:
        own = offline.check_customizations(given) if given else offline.check_shipped()
        _print_verdicts(chain(own, offline.check_webhooks(webhooks)))
        return

    operation = offline.find_operation(operation_name)
    paths = [path for path in (desired_file, observed_file) if path]
    if operation is operations.RETAIN and len(paths) != 2:
        raise NavarchError("Retain needs both --desired-file and --observed-file")
    if operation is not operations.RETAIN and len(paths) != 1:
        raise NavarchError(f"{operation.name} needs one of --desired-file and --observed-file")
    objects = [_read_one(path) for path in paths]
    items = offline.read_items(read_documents(status_file)) if status_file else []
    question = offline.Question(operation, objects[0], objects[-1], items, desired_replica)
    results = asyncio.run(_answer(question, given, webhooks))
    for number, (name, value) in enumerate(results.items(), start=1):
        print(f"---\n# [{number}/{len(results)}] {name}:\n{dump_yaml(value)}", end="")


def _webhook_configurations(objects: Iterable[Obj]) -> list[WebhookConfiguration]:
    """Those among the objects, checked as the hub's API server would."""
    kind = WEBHOOK_CONFIGURATION
    found = (obj for obj in objects if GroupKind.of(obj["apiVersion"], obj["kind"]) == kind.group_kind)
    return [load(kind.model, validated(obj, None)) for obj in found]


async def _answer(
    question: offline.Question, given: Sequence[Obj] | None, webhooks: Sequence[WebhookConfiguration]
) -> Obj:
    endpoints = WebhookEndpoints()
    endpoints.configure(webhooks)
    try:
        return await offline.answer(question, given, webhooks, endpoints.call)
    finally:
        await endpoints.close()


def _read_one(path: str) -> Obj:
    objects = read_objects([path])
    if len(objects) != 1:
        raise NavarchError(f"{path} must hold one object, but has {len(objects)}")
    return objects[0]


def _print_verdicts(checked: Iterable[offline.CheckResults]) -> None:
    failed = False
    for source, target, verdicts in checked:
        print("-" * 35, f"SOURCE: {source}", f"TARGET: {target}", "RULERS:", sep="\n")
        for name, verdict in verdicts.items():
            print(f"    {name + ':':<23}{verdict}")
            failed |= verdict not in (offline.PASS, offline.UNSET, offline.NOT_CALLED)
    if failed:
        raise typer.Exit(1)
