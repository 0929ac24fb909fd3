"""The reference of metrics, from their help texts. Most are made only when a running leader is scraped."""

import ast
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from docgen.markdown import table
from docgen.source import calls, strings

_NAME = re.compile(r"navarch_[a-z_]+")
_INTRODUCTION = """\
The hub and the agent serve these [with their probes](../guides/hub.md#probes-and-metrics), beside the
standard `process_` metrics. No label names an object or a cluster: for those, use `navarch status`."""


class _Metric(NamedTuple):
    name: str
    label: str
    type: str
    help: str

    @property
    def row(self) -> tuple[str, str, str]:
        return f"`{self.name}{{{self.label}}}`" if self.label else f"`{self.name}`", self.type, self.help


def page(modules: Sequence[ast.Module]) -> Iterator[str]:
    metrics = sorted(_metrics(modules))
    yield "# Metrics"
    yield _INTRODUCTION
    for heading, of_agent in (("## The hub", False), ("## The agent", True)):
        rows = (metric.row for metric in metrics if metric.name.startswith("navarch_agent_") == of_agent)
        yield heading
        yield table(("Metric", "Type", "Meaning"), rows)


def undescribed_metrics(modules: Sequence[ast.Module]) -> set[str]:
    return set(filter(_NAME.fullmatch, strings(modules))) - {metric.name for metric in _metrics(modules)}


def _metrics(modules: Sequence[ast.Module]) -> Iterator[_Metric]:
    """Each call whose first arguments are a metric's name and its help, and then perhaps its label."""
    for call in calls(modules):
        match [argument.value if isinstance(argument, ast.Constant) else None for argument in call.args]:
            case [str(name), str(text), *rest] if _NAME.fullmatch(name) and text:
                label = rest[0] if rest and isinstance(rest[0], str) else ""
                type_ = re.search("Histogram|Counter|Summary", ast.unparse(call.func))
                yield _Metric(name, label, type_[0] if type_ else "Gauge", text)
