"""A forecast for a terminal, and for a pull request."""

import html
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from rich.text import Text

from navarch.cli.output import columns, count, line, printable, some
from navarch.preview.changes import Change
from navarch.preview.plan import Plan

_LOOKS = {
    "create": ("+", "green"),
    "update": ("~", "yellow"),
    "delete": ("-", "bold red"),
    "retain": ("=", "cyan"),
}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}
_MARKUP = re.compile(r"[\\`*_\[\]|~#@$!:]")


def as_text(forecast: Plan, *, full: bool = False, diffs: bool = True) -> Iterator[Text]:
    yield from _listing(_with_retained(forecast))
    if forecast.held:
        yield line(("Held back, so not part of the plan:", "bold"))
        yield from _listing(forecast.held)
    for title, diff in _diffs(forecast, full) if diffs else ():
        yield line((title, "bold"))
        yield from (line("  ", (each, _DIFF_STYLES.get(each[:1], ""))) for each in diff)
        yield line()
    yield line((_summary(forecast), "bold"))


def _with_retained(forecast: Plan) -> list[Change]:
    return sorted((*forecast.changes, *forecast.retained), key=lambda change: change.cluster)


def _listing(changes: Sequence[Change]) -> Iterator[Text]:
    rows = iter(columns([_row(change) for change in changes]))
    for cluster, its_own in groupby(changes, key=lambda change: change.cluster):
        yield line((cluster, "bold"))
        yield from (next(rows) for _ in its_own)
    if changes:
        yield line()


def _row(change: Change) -> list[Text]:
    sign, style = _LOOKS[change.action]
    is_deletion = change.action == "delete"
    return [
        line((f"  {sign} {'DELETE' if is_deletion else change.action}", style)),
        line((change.title, style if is_deletion else "")),
        line(_details(change)),
    ]


def _details(change: Change) -> str:
    shares = change.replicas
    moved = f"replicas {shares.before or 0} → {shares.after or 0}" if shares else ""
    waits = change.waits and f"waits: {change.waits.removeprefix('waiting ')}"
    return "; ".join(filter(None, (moved, change.note, waits)))


def _diffs(forecast: Plan, full: bool) -> Iterator[tuple[str, list[str]]]:
    """Each distinct diff once. A whole new object is shown only if `full`."""
    groups: dict[tuple[str, str], list[str]] = {}
    for change in (*forecast.changes, *forecast.held):
        if change.diff and (full or change.action != "create" or change.note):
            groups.setdefault((change.title, change.diff), []).append(change.cluster)
    for (title, diff), clusters in sorted(groups.items(), key=lambda each: (each[0][0], each[1])):
        yield f"{title} on {some(clusters)}", diff.removesuffix("\n").split("\n")


def _summary(forecast: Plan) -> str:
    held = f" {count(len(forecast.held), 'change')} held back." if forecast.held else ""
    if forecast.retained:
        held = f" {len(forecast.retained)} retained.{held}"
    if not forecast.changes:
        return f"No changes.{held}"
    totals, clusters = (
        Counter(each.action for each in forecast.changes),
        {c.cluster for c in forecast.changes},
    )
    parts = ", ".join(f"{totals[action]} to {action}" for action in ("create", "update", "delete"))
    return f"Plan: {parts}, on {count(len(clusters), 'cluster')}.{held}"


def as_markdown(forecast: Plan, *, full: bool) -> Iterator[str]:
    yield f"### {_summary(forecast)}"
    yield from _table(_with_retained(forecast))
    if forecast.held:
        yield "\n#### Held back"
        yield from _table(forecast.held)
    if forecast.warnings:
        yield "\n#### Warnings\n"
        yield from (f"- {_escaped(warning)}" for warning in forecast.warnings)
    for title, diff in _diffs(forecast, full):
        text = "\n".join(map(printable, diff))
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
        yield f"\n<details><summary>{html.escape(printable(title))}</summary>\n"
        yield f"{fence}diff\n{text}\n{fence}\n\n</details>"


def _table(changes: Iterable[Change]) -> Iterator[str]:
    for position, change in enumerate(changes):
        if not position:
            yield "\n| Cluster | Action | Object | Details |\n|---|---|---|---|"
        action = "**DELETE**" if change.action == "delete" else change.action
        cells = (_escaped(change.cluster), action, _escaped(change.title), _escaped(_details(change)))
        yield f"| {' | '.join(cells)} |"


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", html.escape(printable(text), quote=False))
