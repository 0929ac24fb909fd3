"""`navarch plan`: previews what applying or deleting files would do."""

import gc
from typing import Annotated

import typer
import uvloop

from navarch.cli.files import read_objects, read_rendered
from navarch.cli.inspect.helm import prefer_cached_helm
from navarch.cli.inspect.plan_output import EXIT_CHANGES, EXIT_ERROR, print_plan
from navarch.cli.options import (
    Context,
    Full,
    Kubeconfig,
    Namespace,
    Recursive,
    mute_logs,
    on_hub,
    split_commas,
)
from navarch.cli.output import PlanFormat, errors_exit_with
from navarch.errors import NavarchError
from navarch.kube import Client
from navarch.preview.files import Namespaces
from navarch.preview.plan import Plan, PlanOptions, make_plan, make_plan_offline
from navarch.preview.prune import Prune

commands = typer.Typer()


@commands.command()
def plan(
    filenames: Annotated[
        list[str], typer.Option("-f", "--filename", help="A file, a folder, or - for standard input.")
    ],
    recursive: Recursive = False,
    delete: Annotated[bool, typer.Option("--delete", help="Plan deleting the objects.")] = False,
    prune: Annotated[
        bool,
        typer.Option(
            "--prune", help="Also plan deleting what the release or selector has and the files lack."
        ),
    ] = False,
    selector: Annotated[
        str, typer.Option("-l", "--selector", help="The labels of what to prune. With --base, default: all.")
    ] = "",
    release: Annotated[
        str,
        typer.Option("--release", help="The Helm release to prune. Default: the one that has the objects."),
    ] = "",
    allowlist: Annotated[
        list[str] | None,
        typer.Option("--prune-allowlist", help="Prune only these kinds, as in core/v1/ConfigMap."),
    ] = None,
    offline: Annotated[bool, typer.Option("--offline", help="Take Clusters from the files.")] = False,
    base: Annotated[
        list[str] | None, typer.Option(help="Files that stand for what the hub holds now. Implies --offline.")
    ] = None,
    server_side: Annotated[
        bool | None,
        typer.Option(
            "--server-side/--client-side", help="How kubectl will apply. Default: as the last tool did."
        ),
    ] = None,
    full: Full = False,
    output: PlanFormat = "text",
    namespace: Namespace = "",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show what applying files would do to each cluster. Exits 0 for no change, 1 for changes, 2 on error."""
    gc.set_threshold(200_000, 50, 50)  # A plan keeps nearly all that it makes, so collecting is in vain.
    prefer_cached_helm()
    with errors_exit_with(EXIT_ERROR):
        objects, from_helm = read_rendered(filenames, recursive=recursive)
        if not objects:
            raise NavarchError("the files hold no objects")
        if (selector or release or allowlist) and not prune:
            raise NavarchError("--selector, --release and --prune-allowlist say what to --prune")
        if prune and (delete or (offline and not base)):
            raise NavarchError("--prune needs a hub or a --base to prune from, and does not go with --delete")
        if release and (base or server_side is not None):
            raise NavarchError("--release does not go with --base, --client-side or --server-side")
        from_helm = from_helm or bool(release)
        if prune and not (selector or base or (from_helm and server_side is None)):
            raise NavarchError("--prune needs a --selector, as in -l app=shop, or a Helm --release")
        options = PlanOptions(
            delete=delete,
            prune=Prune.of(selector, split_commas(allowlist), release) if prune else None,
            server_side=server_side,
            from_helm=from_helm,
            show_new=full or output in ("json", "yaml"),
        )

        def namespaces(default: str) -> Namespaces:
            return Namespaces(default=namespace or default, demanded=bool(namespace))

        async def online(hub: Client) -> Plan:
            return await make_plan(hub, objects, namespaces(hub.transport.connection.namespace), options)

        if offline or base:
            mute_logs()
            stored = read_objects(base or (), recursive=recursive)
            found = uvloop.run(make_plan_offline(objects, namespaces("default"), options, base=stored))
        else:
            found = on_hub(kubeconfig, context, online)
        print_plan(found, output, full=full)
        if broken := found.broken_charts:
            raise NavarchError(broken[0])
    raise typer.Exit(0 if found.is_quiet else EXIT_CHANGES)
