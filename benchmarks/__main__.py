"""Runs one benchmark, on a new local fleet if it needs one. Exits with 1 if a target is missed."""

import argparse
import inspect
import sys
from collections.abc import AsyncIterator, Callable

import uvloop

from benchmarks.agents import agents
from benchmarks.autoscalers import autoscalers
from benchmarks.bulk import bulk
from benchmarks.charts import charts
from benchmarks.commands import commands
from benchmarks.delivery import delivery
from benchmarks.distance import distance
from benchmarks.figures import Figure
from benchmarks.large import large
from benchmarks.planner import planner
from benchmarks.services import services
from benchmarks.tenants import tenants
from benchmarks.unselected import unselected
from navarch.errors import NavarchError

SCENARIOS: tuple[Callable[..., AsyncIterator[Figure]], ...] = (
    delivery,
    distance,
    bulk,
    agents,
    planner,
    large,
    tenants,
    charts,
    services,
    autoscalers,
    unselected,
    commands,
)


def count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


async def report(figures: AsyncIterator[Figure]) -> bool:
    missed = False
    async for figure in figures:
        print(figure, flush=True)
        missed |= figure.missed
    return missed


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    commands = parser.add_subparsers(required=True)
    for scenario in SCENARIOS:
        command = commands.add_parser(scenario.__name__, help=scenario.__doc__, description=scenario.__doc__)
        command.set_defaults(scenario=scenario)
        for name, option in inspect.signature(scenario).parameters.items():
            command.add_argument(f"--{name}", type=count, default=option.default, help="default: %(default)s")
    options = vars(parser.parse_args(sys.argv[1:] or ["delivery"]))
    try:
        sys.exit(uvloop.run(report(options.pop("scenario")(**options))))
    except NavarchError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
