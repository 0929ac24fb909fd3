"""Prints a plan for a terminal, as Markdown for a pull request, or as data."""

import html
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

import msgspec
from rich.text import Text

from navarch.cli.output import Part, PlanFormat, line, printable, show_as, table, warn
from navarch.objects.text import count, name_some
from navarch.preview.changes import Change
from navarch.preview.diffs.yaml_lines import yaml_lines
from navarch.preview.plan import Plan

EXIT_CHANGES, EXIT_ERROR = 1, 2
_SIGNS = {
    "create": ("+", "green"),
    "update": ("~", "yellow"),
    "delete": ("-", "bold red"),
    "retain": ("=", "cyan"),
}
_DIFF_STYLES = {r"\+": "green", "-": "red", "@": "cyan"}
_MARKUP = re.compile(r"[\\`*_\[\]|~#@$!:]")


def print_plan(plan: Plan, output: PlanFormat = "text", *, full: bool = False, diffs: bool = True) -> None:
    if output == "markdown":
        print(*_as_markdown(plan, full=full), sep="\n")
        return
    warn(plan.warnings)
    if output == "yaml":
        print("\n".join(yaml_lines(msgspec.json.decode(msgspec.json.encode(plan)))))
    else:
        show_as(output, plan, as_text(plan, full=full, diffs=diffs))


def as_text(plan: Plan, *, full: bool = False, diffs: bool = True) -> Iterator[Text]:
    yield from _listing(_with_retained(plan))
    if plan.held:
        yield line(("Held back, so not part of the plan:", "bold"))
        yield from _listing(plan.held)
    for title, diff in _diffs(plan, full) if diffs else ():
        yield line((title, "bold"))
        yield _coloured("  " + diff.replace("\n", "\n  "))
        yield line()
    yield line((_summary(plan), "bold"))


def _coloured(diff: str) -> Text:
    """One text for a whole diff, since Rich is slow to make one for each line."""
    text = Text(diff)
    for pattern, style in _DIFF_STYLES.items() if sys.stdout.isatty() else ():
        text.highlight_regex(rf"(?m)(?:^  {pattern}.*\n?)+", style)
    return text


def _with_retained(plan: Plan) -> list[Change]:
    return sorted((*plan.changes, *plan.retained), key=lambda change: change.cluster)


def _listing(changes: Sequence[Change]) -> Iterator[Text]:
    rows = table(map(_row, changes))
    for cluster, group in groupby(changes, key=lambda change: change.cluster):
        yield line((cluster, "bold"))
        yield from (next(rows) for _ in group)
    if changes:
        yield line()


def _row(change: Change) -> list[Part]:
    sign, style = _SIGNS[change.action]
    if change.action == "delete":
        return [(f"  {sign} DELETE", style), (str(change.key), style), _details(change)]
    return [(f"  {sign} {change.action}", style), str(change.key), _details(change)]


def _details(change: Change) -> str:
    shares = change.replicas
    moved = f"replicas {shares.before or 0} → {shares.after or 0}" if shares else ""
    waits = change.waits and f"waits: {change.waits.removeprefix('waiting ')}"
    restarts = "its pods restart" if change.restarts else ""
    return "; ".join(filter(None, (moved, restarts, change.note, waits)))


def _diffs(plan: Plan, full: bool) -> Iterator[tuple[str, str]]:
    """Each distinct diff once, with its title. A whole new object is included only if `full`."""
    groups: dict[tuple[str, str], list[str]] = {}
    for change in (*plan.changes, *plan.held):
        if change.diff and (full or change.action != "create" or change.note):
            groups.setdefault((str(change.key), change.diff), []).append(change.cluster)
    for (title, diff), clusters in sorted(groups.items(), key=lambda item: (item[0][0], item[1])):
        lines = diff.removesuffix("\n").split("\n")
        safe = (text if text.isprintable() else printable(text) for text in lines)
        yield f"{title} on {name_some(clusters, 8)}", "\n".join(safe)


def _summary(plan: Plan) -> str:
    held = f" {count(len(plan.held), 'change')} held back." if plan.held else ""
    if plan.retained:
        held = f" {len(plan.retained)} retained.{held}"
    if plan.unscheduled:
        held += f" {count(len(plan.unscheduled), 'object')} cannot be scheduled."
    if plan.unanswered:
        held += f" The plan is incomplete: {count(len(plan.unanswered), 'webhook')} gave no answer."
    if not plan.changes:
        return f"No {'known ' if plan.unanswered else ''}changes.{held}"
    totals = Counter(change.action for change in plan.changes)
    clusters = {change.cluster for change in plan.changes}
    parts = ", ".join(f"{totals[action]} to {action}" for action in ("create", "update", "delete"))
    return f"Plan: {parts}, on {count(len(clusters), 'cluster')}.{held}"


def _as_markdown(plan: Plan, *, full: bool) -> Iterator[str]:
    yield f"### {_summary(plan)}"
    yield from _table(_with_retained(plan))
    if plan.held:
        yield "\n#### Held back"
        yield from _table(plan.held)
    if plan.warnings:
        yield "\n#### Warnings\n"
        yield from (f"- {_escaped(warning)}" for warning in plan.warnings)
    for title, diff in _diffs(plan, full):
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", diff))])
        yield f"\n<details><summary>{html.escape(printable(title))}</summary>\n"
        yield f"{fence}diff\n{diff}\n{fence}\n\n</details>"


def _table(changes: Sequence[Change]) -> Iterator[str]:
    if changes:
        yield "\n| Cluster | Action | Object | Details |\n|---|---|---|---|"
    for change in changes:
        action = "**DELETE**" if change.action == "delete" else change.action
        cells = (_escaped(change.cluster), action, _escaped(str(change.key)), _escaped(_details(change)))
        yield f"| {' | '.join(cells)} |"


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", html.escape(printable(text), quote=False))
