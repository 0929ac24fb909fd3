"""`navarch doctor`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Annotated, Literal

import typer
from rich.text import Text

from navarch.cli.inspect.preview import errors_exit_with
from navarch.cli.options import Context, Kubeconfig, MemberTimeout, OnlyClusters, on_hub, split_commas
from navarch.cli.output import count, line, show, show_data
from navarch.doctor.examination import examine
from navarch.doctor.expiries import Calendar
from navarch.doctor.findings import Check, Finding, Severity, worst
from navarch.objects.clock import utc_now
from navarch.recovery.inventory import PATIENCE

commands = typer.Typer()

_STYLES = {Severity.OK: "green", Severity.WARNING: "yellow", Severity.FAILURE: "bold red"}


@commands.command()
def doctor(
    clusters: OnlyClusters = None,
    expiry_days: Annotated[int, typer.Option(min=0, max=36500, help="Warn this long before an expiry.")] = 30,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Also show what is in order.")] = False,
    output: Annotated[Literal["text", "json"], typer.Option("--output", "-o", help="The format.")] = "text",
    timeout: MemberTimeout = PATIENCE,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Check the fleet, and say what to do. Exits 0 if all is well, 1 for warnings, 2 for a failure."""
    calendar = Calendar(utc_now(), timedelta(days=expiry_days))
    with errors_exit_with(Severity.FAILURE.exit_code):
        findings = on_hub(
            kubeconfig, context, lambda hub: examine(hub, calendar, split_commas(clusters), timeout)
        )
    verdict = worst(findings)
    if output == "json":
        show_data({"verdict": verdict, "findings": findings}, output)
    else:
        show(_as_text(findings, verbose=verbose))
    raise typer.Exit(verdict.exit_code)


def _as_text(findings: Sequence[Finding], *, verbose: bool) -> Iterator[Text]:
    for check in Check:
        its_own = [each for each in findings if each.check is check]
        if check is Check.SNAPSHOTS and not its_own:
            continue  # Only a hub from the chart has any.
        verdict = (worst(its_own), _STYLES[worst(its_own)]) if its_own else "not checked"
        yield line((f"{check:<14}", "bold"), verdict)
        for each in its_own:
            if verbose or each.severity is not Severity.OK:
                yield line("  ", (each.severity, _STYLES[each.severity]), f": {each.subject}: {each.message}")
            if each.advice:
                yield line(f"    {each.advice}")
    totals = Counter(each.severity for each in findings)
    yield line()
    yield line(f"{count(totals[Severity.FAILURE], 'failure')}, {count(totals[Severity.WARNING], 'warning')}.")
