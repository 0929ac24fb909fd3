"""`make chaos`."""

import random
import shutil
import signal
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from tests.chaos.faults import FAULTS
from tests.chaos.rig import is_navarchs, rigged
from tests.chaos.runner import Runner, ViolationError
from tests.chaos.script import Script

_LAST_QUIET_SECONDS = 20
"""Longer than the slowest retry, so that a write which fails again and again shows too."""


def main(
    seed: Annotated[int | None, typer.Option(help="Default: a random one.")] = None,
    faults: Annotated[int, typer.Option(min=1, max=100_000, help="How many faults to inflict.")] = 500,
    keep: Annotated[bool, typer.Option("--keep", help="Keep the logs of a run that passes.")] = False,
):
    """Edit what a local fleet should hold while breaking it, and check that nothing is lost."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    script = Script(random.randrange(10**6) if seed is None else seed, faults)
    folder, began = Path(tempfile.mkdtemp(prefix="navarch-chaos-")), time.monotonic()
    typer.echo(f"Seed {script.seed}, {faults} faults. Logs are in {folder / 'logs'}")
    try:
        with rigged(folder) as rig, closing(Runner(rig, script, typer.echo)) as runner:
            runner.prepare()
            runner.play()
            runner.check_quiet(_LAST_QUIET_SECONDS)
            runner.check_logs()
    except ViolationError as error:
        typer.echo(f"\nFAILED: {error}\nTo repeat: make chaos SEED={script.seed} FAULTS={faults}", err=True)
        raise typer.Exit(1) from None
    _summarize(runner, time.monotonic() - began)
    if not keep:
        shutil.rmtree(folder)


def _summarize(runner, seconds):
    text = "".join(runner.rig.whole_log(name) for name in runner.rig.programs if is_navarchs(name))
    typer.echo(f"\n{'FAULT':<20}{'BRIEF':>6}{'LONG':>6}")
    for name in FAULTS:
        typer.echo(f"{name:<20}{runner.faults[name, False]:>6}{runner.faults[name, True]:>6}")
    typer.echo(f"\nChanges: {', '.join(f'{count} {name}' for name, count in runner.changes.most_common())}.")
    typer.echo(
        f"The members changed {runner.watcher.changes} times, a hub took the lead "
        f"{text.count('the hub is running')} times, "
        f"and {text.count('a watch expired')} of Navarch's watches expired."
    )
    with runner.watcher.judge() as judge:
        typer.echo(f"Judged: {', '.join(f'{count} {name}' for name, count in judge.judged.items())}.")
    typer.echo(
        f"Seed {runner.script.seed} passed: {runner.faults.total()} faults in {seconds / 60:.1f} minutes."
    )


app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
app.command()(main)
app()
