"""`navarch explain` and `render`: why an object is where it is, and what a cluster is sent."""

from collections.abc import Iterator
from typing import Annotated

import typer
from rich.text import Text

from navarch.admin.discovery import ENVELOPES
from navarch.api.helm import HELM_CHART
from navarch.api.kinds.envelopes import wrapped_key
from navarch.cli.inspect.helm import prefer_cached_helm
from navarch.cli.inspect.services import sharing_lines
from navarch.cli.options import Namespace, Template, hub_command, template_key
from navarch.cli.output import ManifestFormat, Part, TextOrData, line, show_as, show_data, table, warn
from navarch.errors import NavarchError
from navarch.kube import Client
from navarch.objects.identity import Key, Obj
from navarch.objects.text import name_some
from navarch.preview.charts.rendering import rendered_objects
from navarch.preview.explain import Explanation, PolicyVerdict
from navarch.preview.render import read_copies
from navarch.preview.services.sharing import explain_with_sharing

commands = typer.Typer()


@commands.command("explain")
@hub_command
async def print_explanation(
    hub: Client, template: Template, output: TextOrData = "text", namespace: Namespace = ""
) -> None:
    """Say which policies claim an object, and why it is or is not on each cluster."""
    prefer_cached_helm()
    explanation = await explain_with_sharing(hub, await _key(hub, template, namespace))
    warn(text for text in explanation.warnings if output != "text" or text not in explanation.problems)
    show_as(output, explanation, explanation_lines(explanation))


@commands.command()
@hub_command
async def render(
    hub: Client,
    template: Template,
    cluster: Annotated[str, typer.Option(help="The cluster whose copy to print.")],
    show_secrets: Annotated[bool, typer.Option("--show-secrets", help="Do not mask Secret values.")] = False,
    values: Annotated[
        bool, typer.Option("--values", help="For a HelmChart, print its version and values, not its objects.")
    ] = False,
    output: ManifestFormat = "yaml",
    namespace: Namespace = "",
) -> None:
    """Print the exact copy of an object that a cluster is sent, or the objects that Helm makes of a chart."""
    key = await _key(hub, template, namespace)
    prefer_cached_helm()
    if values and key.group_kind != HELM_CHART:
        raise NavarchError(f"--values is for a HelmChart, and not for a {key.kind}")
    copies = await read_copies(hub, key)
    if cluster not in copies.clusters:
        known = name_some(copies.clusters, 8) or "none"
        raise NavarchError(f"the fleet has no cluster {cluster}, only {known}")
    held = copies.held.get(cluster)
    if cluster not in copies.manifests:
        why = f"its copy is held: {held}" if held else "it is not placed there; `navarch explain` says why"
        raise NavarchError(f"{key} is not being sent to {cluster}: {why}")
    warn([*copies.warnings, *([f"this copy is not being sent at present: {held}"] if held else [])])
    copy = copies.manifests[cluster]
    if key.group_kind == HELM_CHART and not values:
        objects, warnings = await rendered_objects(hub, copy, cluster, show_secrets=show_secrets)
        warn(warnings)
        _print_objects(objects, output)
        return
    first = {name: copy[name] for name in ("apiVersion", "kind", "metadata")}
    show_data(first | copy if show_secrets else copies.mask.manifest(first | copy), output)


def _print_objects(objects: list[Obj], output: str) -> None:
    if output == "json":
        show_data({"apiVersion": "v1", "kind": "List", "items": objects}, output)
        return
    for obj in objects:
        print("---")
        show_data(obj, output)


async def _key(hub: Client, words: list[str], namespace: str) -> Key:
    """The template that the words name. An Envelope stands for its manifest."""
    key = await template_key(hub, words, namespace)
    envelope = await hub.get(ENVELOPES, key.name) if key.group_kind == ENVELOPES.group_kind else None
    return wrapped_key(envelope) if envelope else key


def explanation_lines(explanation: Explanation) -> Iterator[Text]:
    """The answer first, and the near misses last."""
    title = Key("", explanation.kind, explanation.namespace, explanation.name)
    yield line((str(title), "bold"), f": {explanation.summary}")
    yield from (line(("  ✗ ", "bold red"), problem) for problem in explanation.problems)
    if explanation.envelope:
        yield from (line(), line(f"It is stored in the Envelope {explanation.envelope}."))
    yield from _policy_lines("Policies", explanation.policies)
    for verdict in explanation.autoscalers:
        is_own = verdict.autoscaler == str(title)
        yield from (line(), *([] if is_own else [line((verdict.autoscaler, "bold"), f": {verdict.summary}")]))
        yield from (line(f"  {step}") for step in verdict.steps)
    yield from sharing_lines(explanation.sharing)
    if explanation.clusters:
        yield from (line(), line(("Clusters", "bold")))
    yield from table(
        ["" if index else _ticked(cluster.name, cluster.placed), reason]
        for cluster in explanation.clusters
        for index, reason in enumerate(cluster.reasons)
    )
    yield from _policy_lines("Near misses", explanation.near_misses)


def _policy_lines(heading: str, policies: list[PolicyVerdict]) -> Iterator[Text]:
    if policies:
        yield from (line(), line((heading, "bold")))
        yield from table([_ticked(policy.policy, policy.claims), policy.verdict] for policy in policies)


def _ticked(name: str, is_chosen: bool) -> Part:
    return (f"  ✓ {name}", "green") if is_chosen else f"  · {name}"
