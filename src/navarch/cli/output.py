"""Output formats, tables and prompts. Text that users wrote is never read as markup or control codes."""

import re
import sys
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from typing import Annotated, Literal, TypeAlias

import msgspec
import typer
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from navarch.errors import NavarchError
from navarch.objects.documents import dump_yaml

_OUTPUT = typer.Option("--output", "-o", help="The output format.")
TextOrJson = Annotated[Literal["text", "json"], _OUTPUT]
TextOrData = Annotated[Literal["text", "json", "yaml"], _OUTPUT]
PlanFormat = Annotated[Literal["text", "json", "yaml", "markdown"], _OUTPUT]
ManifestFormat = Annotated[Literal["yaml", "json"], _OUTPUT]
TableFormat = Annotated[Literal["table", "wide", "json", "yaml"], _OUTPUT]

Part: TypeAlias = str | tuple[str, str]
"""Plain text, or a text and its style."""

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def _styled(part: Part) -> tuple[str, str]:
    return (printable(part), "") if isinstance(part, str) else (printable(part[0]), part[1])


def line(*parts: Part) -> Text:
    return Text.assemble(*map(_styled, parts))


def table(rows: Iterable[Sequence[Part]], headings: Sequence[str] = ()) -> Iterator[Text]:
    """One line for each row, with the columns aligned as kubectl aligns them."""
    cells = [[(heading, "bold") for heading in headings]] if headings else []
    cells += [list(map(_styled, row)) for row in rows]
    columns = zip_longest(*cells, fillvalue=("", ""))  # A member may send rows of any length.
    widths = [max(cell_len(text) for text, _ in column) + 3 for column in columns]
    for row in cells:
        aligned = Text()
        for (text, style), width in zip(row, widths, strict=False):
            aligned.append(text + " " * (width - cell_len(text)), style)
        aligned.rstrip()
        yield aligned


def show(lines: Iterable[Text]) -> None:
    console, texts = Console(highlight=False, soft_wrap=True), list(lines)
    if console.is_terminal and any(text.spans for text in texts):
        console.print(Text("\n").join(texts))
    else:
        sys.stdout.writelines(f"{text.plain}\n" for text in texts)  # Rich is slow at this.
        sys.stdout.flush()


def show_data(value: object, output: str) -> None:
    data = msgspec.json.encode(value)
    if output == "json":
        print(msgspec.json.format(data).decode(), flush=True)
    else:
        print(dump_yaml(msgspec.json.decode(data)), end="", flush=True)


def show_as(output: str, value: object, lines: Iterator[Text]) -> None:
    if output == "text":
        show(lines)
    else:
        show_data(value, output)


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


@contextmanager
def errors_exit_with(code: int) -> Iterator[None]:
    """Exits with `code` on any failure, even a bug, for commands whose exit code 1 is a result."""
    try:
        yield
    except NavarchError as error:
        first, *rest = map(printable, str(error).split("\n"))
        # The bar keeps a line break in a file from starting a line of its own, such as a CI command.
        print(f"error: {first}", *rest, sep="\n  | ", file=sys.stderr)
        raise typer.Exit(code) from None
    except Exception as error:
        if not isinstance(error, BrokenPipeError):
            traceback.print_exc()
        raise typer.Exit(code) from None
