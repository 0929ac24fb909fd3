"""`navarch ui`."""

import typer

commands = typer.Typer()
