"""The options that commands share with kubectl. They all mean the hub."""

from pathlib import Path
from typing import Annotated

import typer

Kubeconfig = Annotated[
    Path | None,
    typer.Option("--kubeconfig", help="The hub's kubeconfig. Default: KUBECONFIG, then ~/.kube/config."),
]
Context = Annotated[str | None, typer.Option("--context", help="The context to use in that kubeconfig.")]
