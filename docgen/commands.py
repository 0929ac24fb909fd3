"""The reference of commands, from the help that `navarch` prints."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from platformdirs import user_state_path
from typer.main import get_command

from docgen.markdown import codes, inline, table
from navarch.cli.main import app

_INTRODUCTION = """\
The command is also installed as `kubectl-navarch`. An error is one message and a non-zero exit code. Commands
that reach the hub take `--kubeconfig` and `--context` as kubectl does, and read `KUBECONFIG`. Those are not
listed below."""
_HUB_OPTIONS = (["--kubeconfig"], ["--context"])


def page() -> Iterator[str]:
    yield "# Commands"
    yield _INTRODUCTION
    yield from _command(get_command(app), "navarch")


def _command(command: Any, path: str) -> Iterator[str]:
    context = command.context_class(command, info_name=path)
    yield f"{'#' * max(2, len(path.split()))} {path}"
    yield from map(inline, inspect.cleandoc(command.help).split("\n\n"))
    shown = (p for p in command.params if not p.hidden and p.opts not in _HUB_OPTIONS)
    if rows := [_parameter(parameter, context) for parameter in shown]:
        yield table(("Argument or option", "Meaning"), rows)
    if hasattr(command, "list_commands"):
        for name in command.list_commands(context):
            yield from _command(command.get_command(context, name), f"{path} {name}")


def _parameter(parameter: Any, context: Any) -> tuple[str, str]:
    names, _, value = parameter.get_help_record(context)[0].partition(" <")
    notes = [parameter.help or ""]
    if "|" in value:
        notes.append(f"One of {codes(value.removesuffix('>').split('|'))}.")
    if value and parameter.param_type_name == "option":
        names += " VALUE"
    if parameter.required:
        notes.append("Required.")
    elif default := _default(parameter.default):
        notes.append(f"Default: {default}.")
    if parameter.envvar:
        notes.append(f"Also `{parameter.envvar}`.")
    return f"`{names}`", " ".join(notes)


def _default(value: object) -> str:
    """The page must be the same on every machine, so a path is shown without the user's own folder."""
    if isinstance(value, Path):
        return f"`{value.relative_to(user_state_path())}` in your state folder (`~/.local/state` on Linux)"
    if value is None or value is False or value == "":
        return ""
    return f"`{value:g}`" if isinstance(value, float) else f"`{value}`"
