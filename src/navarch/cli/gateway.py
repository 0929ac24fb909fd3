"""Commands that reach members through the hub."""

import typer

commands = typer.Typer()
