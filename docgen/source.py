"""Reads Navarch's source, since Python keeps no docstring of a constant."""

import ast
import inspect
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

CHECKOUT = Path(__file__).parents[1]


class Constant(NamedTuple):
    """A module's string constant that has a docstring."""

    name: str
    value: str
    doc: str


def source_modules() -> list[ast.Module]:
    """Every module, parsed. `marks.py` comes first, so that the names which users write lead their page."""
    paths = sorted((CHECKOUT / "src").rglob("*.py"), key=lambda path: (path.name != "marks.py", path))
    return [ast.parse(path.read_bytes()) for path in paths]


def documented_constants(modules: Iterable[ast.Module]) -> Iterator[Constant]:
    for module in modules:
        for pair in pairwise(module.body):
            match pair:
                case (
                    ast.Assign(targets=[ast.Name(id=name)], value=ast.Constant(value=str(value))),
                    ast.Expr(value=ast.Constant(value=str(doc))),
                ):
                    yield Constant(name, value, inspect.cleandoc(doc))


def calls(modules: Iterable[ast.Module]) -> Iterator[ast.Call]:
    return (node for module in modules for node in ast.walk(module) if isinstance(node, ast.Call))


def strings(trees: Iterable[ast.AST]) -> Iterator[str]:
    """Every string literal, and every literal part of an f-string."""
    for tree in trees:
        for node in ast.walk(tree):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield node.value
