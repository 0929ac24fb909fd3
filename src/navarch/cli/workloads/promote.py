"""`navarch promote`: makes templates and a policy of what already runs on a member."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import Annotated, Literal

import typer
from rich.text import Text

from navarch.admin.discovery import hub_catalog, resource_of
from navarch.admin.live.members import member_gateway
from navarch.admin.tenants import PREVIEW_READS, for_caller, tenant_namespace
from navarch.admin.webhooks.through_hub import call_through_hub
from navarch.api import served
from navarch.api.model import load
from navarch.api.webhooks.calls import refs_of
from navarch.api.webhooks.configuration import WebhookConfiguration
from navarch.cli import options
from navarch.cli.inspect import plan_output
from navarch.cli.output import confirm, line, show, show_data, warn
from navarch.errors import NavarchError
from navarch.interpreters.masking import Mask
from navarch.interpreters.registry import Interpreters
from navarch.kube import Client, KubeError
from navarch.objects.documents import dump_yaml
from navarch.objects.identity import SECRET, Key
from navarch.objects.text import count, name_some
from navarch.recovery.promotion.member import SourceMember
from navarch.recovery.promotion.plan import PromoteOptions, Promoter, Promotion, as_file, objections
from navarch.recovery.promotion.store import await_adoption, check_unchanged, store

commands = typer.Typer()

_MAX_OBJECTIONS = 10


@commands.command()
@options.hub_command
async def promote(
    hub: Client,
    words: options.Template,
    cluster: Annotated[str, typer.Option("--cluster", "-C", help="The member that has the object.")],
    namespace: options.Namespace = "",
    dependencies: Annotated[
        bool,
        typer.Option(
            "--dependencies", "-d", help="Also the ConfigMaps, Secrets, accounts and claims it uses."
        ),
    ] = False,
    policy_name: Annotated[
        str, typer.Option(help="The policy to create or add to. Default: NAME-KIND-from-CLUSTER.")
    ] = "",
    include_managed: Annotated[
        bool, typer.Option("--include-managed", help="Also what Helm, Flux or Argo CD manages on the member.")
    ] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Go on even if pods restart, or other members get copies.")
    ] = False,
    output: Annotated[
        Literal["yaml", "json"] | None,
        typer.Option("--output", "-o", help="Only print the manifests, with the values of Secrets."),
    ] = None,
    dry_run: options.DryRun = False,
    yes: options.Yes = False,
    seconds: options.MemberTimeout = 60.0,
) -> None:
    """Make a member's live object a template, placed where it is. namespace/NAME takes all that is in it."""
    flags = PromoteOptions(
        dependencies=dependencies, include_managed=include_managed, policy_name=policy_name, writes=not output
    )
    catalog, home = await hub_catalog(hub), namespace or hub.transport.connection.namespace
    if (whole := _namespace_named(words)) and namespace not in ("", whole):
        raise NavarchError(f"-n {namespace} contradicts the namespace {whole}")
    async with member_gateway(hub, whole or home, [cluster], seconds) as gateway:
        try:
            served_there = await gateway.catalog(cluster, words[0].partition("/")[0])
        except KubeError as error:
            raise NavarchError(f"cannot read {cluster}: {error}") from None
        member = SourceMember(
            cluster, gateway.member(cluster), served_there, catalog, bool(tenant_namespace(gateway.hub))
        )
        target, reader = member.key_named(words, home), await for_caller(hub, PREVIEW_READS, [whole or home])
        with closing(Interpreters()) as interpreters:
            scripts = await reader.list(resource_of(served.CUSTOMIZATION))
            interpreters.set_customizations(load(served.CUSTOMIZATION.model, script) for script in scripts)
            webhooks = await reader.list(resource_of(served.WEBHOOK_CONFIGURATION))
            interpreters.set_webhooks(refs_of(load(WebhookConfiguration, found) for found in webhooks))
            interpreters.webhooks.caller = partial(call_through_hub, hub)
            promotion = await Promoter(reader, member, interpreters, target, flags).plan()
            _present(promotion, cluster, output, overwrite=overwrite)
            if not (promotion.sources or promotion.done):
                raise NavarchError(f"{target} on {cluster} has nothing that can be promoted")
            if output or dry_run:
                return
            if promotion.objects:
                confirm(f"Write {count(len(promotion.objects), 'object')} to the hub?", yes=yes)
                await check_unchanged(member, promotion, interpreters)
                await store(hub, catalog, promotion, seconds)
    if not promotion.sources:
        print(f"{target} on {cluster} is managed by the hub already.")
    elif pending := await await_adoption(reader, promotion.sources, cluster, seconds):
        warn(f"{key}: {why}" for key, why in sorted(pending.items()))
        raise NavarchError(
            f"the templates are stored, but {cluster} has yet to adopt {count(len(pending), 'object')}"
        )
    else:
        print(f"{count(len(promotion.sources), 'object')} on {cluster} promoted.")


def _namespace_named(words: list[str]) -> str:
    kind, _, name = "/".join(words).partition("/")
    return name if kind.lower() in ("ns", "namespace", "namespaces") else ""


def _present(promotion: Promotion, cluster: str, output: str | None, *, overwrite: bool) -> None:
    """Shows or prints the promotion. Raises if it would disturb a member."""
    left = sorted(promotion.left.items())
    if not output and promotion.objects:
        show(_as_text(promotion))
    warn(f"{key} is left out: {why.message}" for key, why in left if not why.is_routine)
    warn([*promotion.warnings, *(promotion.effects.warnings if promotion.effects else ())])
    if found := list(objections(promotion, cluster, overwrite=overwrite)):
        is_forcible = not any(objections(promotion, cluster, overwrite=True))
        lines = [*found[:_MAX_OBJECTIONS], *(["pass --overwrite to accept that"] if is_forcible else [])]
        raise NavarchError("nothing was done, since\n  " + "\n  ".join(lines))
    if not output:
        return
    files = list(map(as_file, promotion.objects))
    if output == "json":
        show_data({"apiVersion": "v1", "kind": "List", "items": files}, output)
    else:
        print("---\n".join(map(dump_yaml, files)), end="", flush=True)
    if secrets := [Key.of(obj).name for obj in files if Key.of(obj).group_kind == SECRET]:
        warn([f"this has the values of the Secret {name_some(secrets)}; encrypt them for Git"])
    if promotion.done:
        warn([f"{count(len(promotion.done), 'object')} on the hub already, and not printed"])


def _as_text(promotion: Promotion) -> Iterator[Text]:
    mask = Mask([*promotion.stored, *promotion.sources.values()])
    yield line(("To be written to the hub", "bold"))
    for obj in promotion.objects:
        sign = "~" if "resourceVersion" in obj["metadata"] else "+"
        yield line((f"{sign} {Key.of(obj)}", "green"))
        yield from (line(f"    {text}") for text in dump_yaml(mask.manifest(as_file(obj))).split("\n")[:-1])
    if routine := [str(key) for key, why in sorted(promotion.left.items()) if why.is_routine]:
        yield from (
            line(),
            line(("Left to the member, which makes them", "bold")),
            line(f"  {name_some(routine, 8)}"),
        )
    if promotion.effects:
        yield from (line(), line(("On the members", "bold")), *plan_output.as_text(promotion.effects))
