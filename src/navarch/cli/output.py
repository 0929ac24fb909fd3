"""Printing for people. Whatever users wrote stays text: it is never markup, and never a control code."""

import re
import sys
from collections.abc import Iterable, Sequence

import msgspec
import typer
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from navarch.errors import NavarchError
from navarch.objects.documents import dump_yaml

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def line(*parts: str | tuple[str, str]) -> Text:
    """From plain parts, and pairs of a text and its style."""
    pairs = ((part, "") if isinstance(part, str) else part for part in parts)
    return Text.assemble(*((printable(text), style) for text, style in pairs))


def columns(rows: Sequence[Sequence[Text]]) -> list[Text]:
    widths = [max(cell_len(cell.plain) for cell in column) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        padded = (
            cell + " " * (width - cell_len(cell.plain)) for cell, width in zip(row, widths, strict=True)
        )
        lines.append(Text("   ").join(padded))
        lines[-1].rstrip()
    return lines


def show(lines: Iterable[Text]) -> None:
    console = Console(highlight=False, soft_wrap=True)
    if console.is_terminal:
        console.print(Text("\n").join(lines))
    else:
        sys.stdout.writelines(f"{each.plain}\n" for each in lines)  # Rich is slow at this.


def show_data(value: object, output: str) -> None:
    data = msgspec.json.encode(value)
    if output == "json":
        print(msgspec.json.format(data).decode(), flush=True)
    else:
        print(dump_yaml(msgspec.json.decode(data)), end="", flush=True)


def warn(warnings: Iterable[str]) -> None:
    console = Console(stderr=True, highlight=False, soft_wrap=True)
    for warning in warnings:
        console.print(line(("warning: ", "yellow"), warning))


def confirm(question: str, *, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise NavarchError("nothing was done, since there is no terminal to ask on; pass --yes")
    if not typer.confirm(question):
        raise NavarchError("nothing was done")


def some(names: Sequence[str], most: int = 8) -> str:
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more} more" if more > 0 else "")


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
