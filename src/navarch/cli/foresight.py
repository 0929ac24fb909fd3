"""Commands that show what is and what would be."""

import typer

commands = typer.Typer()
