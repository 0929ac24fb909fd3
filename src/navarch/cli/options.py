"""The options that commands share with kubectl. They all mean the hub."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from navarch.errors import NavarchError
from navarch.kube import Client, load_kubeconfig

T = TypeVar("T")


def _named(value: str | list[str] | None) -> str | list[str] | None:
    """A shell variable that is not set must not widen a command to everything."""
    if any(not split_commas([each]) for each in ([value] if isinstance(value, str) else value or ())):
        raise typer.BadParameter("it names nothing; leave the option out to mean all")
    return value


Kubeconfig = Annotated[
    Path | None,
    typer.Option("--kubeconfig", help="The hub's kubeconfig. Default: KUBECONFIG, then ~/.kube/config."),
]
Context = Annotated[str | None, typer.Option("--context", help="The context to use in that kubeconfig.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show the plan, and do nothing.")]
OnlyClusters = Annotated[
    list[str] | None,
    typer.Option("--cluster", "--clusters", help="Only these members, comma-separated.", callback=_named),
]
OnlyNamespace = Annotated[
    str | None, typer.Option("--namespace", "-n", help="Only this namespace. Default: all.", callback=_named)
]
MemberTimeout = Annotated[float, typer.Option(min=0.1, help="Seconds for each member to list its copies.")]


def on_hub(kubeconfig: Path | None, context: str | None, command: Callable[[Client], Awaitable[T]]) -> T:
    async def run() -> T:
        async with Client(await load_kubeconfig(kubeconfig, context), manager="navarch-cli") as hub:
            return await command(hub)

    return asyncio.run(run())


def parse_labels(pairs: Iterable[str] | None) -> dict[str, str]:
    """From any number of `key=value,key=value` arguments."""
    labels = {}
    for pair in split_commas(pairs):
        key, equals, value = pair.partition("=")
        if not key or not equals:
            raise NavarchError(f"the label {pair!r} is not of the form key=value")
        labels[key] = value
    return labels


def split_commas(arguments: Iterable[str] | None) -> list[str]:
    return [part.strip() for argument in arguments or () for part in argument.split(",") if part.strip()]
