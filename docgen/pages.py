"""The list of generated pages."""

import ast
from collections.abc import Sequence
from pathlib import Path

from docgen import commands, constants, kinds, metrics
from docgen.source import CHECKOUT

_NOTICE = "<!-- Generated from the code by `make docs`. Do not edit. -->"


def generate_pages(modules: Sequence[ast.Module]) -> dict[Path, str]:
    """The text that each page should have, by its path."""
    pages = {
        "commands": commands.page(),
        "kinds": kinds.page(),
        "labels": constants.labels_page(modules),
        "conditions": constants.conditions_page(modules),
        "metrics": metrics.page(modules),
    }
    return {
        CHECKOUT / "docs" / "reference" / f"{name}.md": "\n\n".join((_NOTICE, *blocks)) + "\n"
        for name, blocks in pages.items()
    }
