"""Commands for clusters that dial in."""

import typer

commands = typer.Typer()
