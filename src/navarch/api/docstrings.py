"""The docstrings of a model and of its fields. Python keeps the latter only in the source."""

import ast
import inspect
import sys
from functools import cache
from itertools import pairwise


def class_doc(model: type) -> str:
    return _unwrap(model.__doc__ or "")


def field_docs(model: type) -> dict[str, str]:
    """By attribute name, inherited fields included."""
    docs: dict[str, str] = {}
    for base in reversed(model.__mro__):
        if hasattr(base, "rules"):
            docs |= _module_docs(base.__module__).get(base.__name__, {})
    return docs


@cache
def _module_docs(module: str) -> dict[str, dict[str, str]]:
    tree = ast.parse(inspect.getsource(sys.modules[module]))
    return {node.name: _attribute_docs(node) for node in tree.body if isinstance(node, ast.ClassDef)}


def _attribute_docs(definition: ast.ClassDef) -> dict[str, str]:
    docs = {}
    for pair in pairwise(definition.body):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(doc))):
                docs[name] = _unwrap(doc)
    return docs


def _unwrap(doc: str) -> str:
    return " ".join(doc.split())
