"""`navarch doctor`: runs the checks, and prints their findings."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Annotated

import typer
from rich.text import Text

from navarch.cli.options import Context, Kubeconfig, MemberTimeout, OnlyClusters, on_hub
from navarch.cli.output import TextOrJson, errors_exit_with, line, show_as
from navarch.doctor.checks import run_checks
from navarch.doctor.expiries import ExpiryCheck
from navarch.doctor.findings import Check, Finding, Severity, worst
from navarch.objects.clock import utc_now
from navarch.objects.text import count
from navarch.recovery.inventory import LIST_TIMEOUT_SECONDS

commands = typer.Typer()

_STYLES = {Severity.OK: "green", Severity.WARNING: "yellow", Severity.FAILURE: "bold red"}


@commands.command()
def doctor(
    clusters: OnlyClusters = None,
    expiry_days: Annotated[int, typer.Option(min=0, max=36500, help="Warn this long before an expiry.")] = 30,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Also show what passes.")] = False,
    output: TextOrJson = "text",
    timeout: MemberTimeout = LIST_TIMEOUT_SECONDS,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Check the fleet, and say what to do. Exits 0 if all is well, 1 for warnings, 2 for a failure."""
    expiry_check = ExpiryCheck(utc_now(), timedelta(days=expiry_days))
    with errors_exit_with(Severity.FAILURE.exit_code):
        findings = on_hub(kubeconfig, context, lambda hub: run_checks(hub, expiry_check, clusters, timeout))
    verdict = worst(findings)
    show_as(output, {"verdict": verdict, "findings": findings}, _as_text(findings, verbose=verbose))
    raise typer.Exit(verdict.exit_code)


def _as_text(findings: Sequence[Finding], *, verbose: bool) -> Iterator[Text]:
    for check in Check:
        found = [finding for finding in findings if finding.check is check]
        if check is Check.SNAPSHOTS and not found:
            continue  # Only a hub from the chart has any.
        verdict = (worst(found), _STYLES[worst(found)]) if found else "not checked"
        yield line((f"{check:<14}", "bold"), verdict)
        for finding in found:
            if verbose or finding.severity is not Severity.OK:
                severity = finding.severity, _STYLES[finding.severity]
                yield line("  ", severity, f": {finding.subject}: {finding.message}")
            if finding.advice:
                yield line(f"    {finding.advice}")
    totals = Counter(finding.severity for finding in findings)
    yield line()
    yield line(f"{count(totals[Severity.FAILURE], 'failure')}, {count(totals[Severity.WARNING], 'warning')}.")
