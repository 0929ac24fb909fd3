"""Imports a command, without the work that libraries do on import for features that Navarch never uses."""

import gc
import importlib
import os
import sys
from types import ModuleType

_CA_BUNDLE = "SSL_CERT_FILE"


def import_command(module: str) -> ModuleType:
    _import_structlog()
    _import_aiohttp()
    if (name := f"navarch.cli.{module}") not in sys.modules:
        importlib.import_module(name)
        gc.freeze()  # What has been imported is never garbage, so no collection need walk it.
    return sys.modules[name]


def _import_structlog() -> None:
    """structlog would import Rich and Pygments for its tracebacks, at 3 MiB and 0.1 s."""
    if "rich" not in sys.modules:
        sys.modules["rich"] = None  # type: ignore[assignment]
        importlib.import_module("structlog")
        del sys.modules["rich"]


def _import_aiohttp() -> None:
    """aiohttp would parse the system's CAs for a default TLS context, at 0.1 s. Every request has its own."""
    bundle, os.environ[_CA_BUNDLE] = os.environ.get(_CA_BUNDLE), os.devnull
    try:
        importlib.import_module("aiohttp")
    finally:
        if bundle is None:
            del os.environ[_CA_BUNDLE]
        else:
            os.environ[_CA_BUNDLE] = bundle
