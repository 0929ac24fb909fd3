"""Asks a member whether it has a release of the name that a plan would install. It reads as the user."""

from dataclasses import dataclass

from navarch.api.delivery import CONFLICT, OTHER_HUB
from navarch.api.gateway import proxy_path
from navarch.api.helm import HelmRelease
from navarch.kube import Client
from navarch.member import ownership
from navarch.member.helm.history import RevisionContent, StoredRelease
from navarch.member.helm.records import Record, Records, as_chart
from navarch.member.helm.steps import conflict_with, is_replaceable
from navarch.objects.identity import Key
from navarch.preview.adoption import MemberReader


@dataclass(frozen=True)
class ExistingRelease:
    """What stands where a release is to go."""

    conflict: str = ""
    adopted: RevisionContent | None = None
    """Its latest revision, if it is taken over."""


async def find_existing(
    hub: Client, hub_id: str, cluster: str, key: Key, wanted: HelmRelease, *, adopt: bool
) -> ExistingRelease:
    member, namespace = MemberReader(hub, proxy_path(cluster), hub_id), wanted.spec.target_namespace
    release = StoredRelease(member, namespace, key.name)
    if record := await Records(member, hub_id).fetch(namespace, key.name):
        owner, chart = ownership.owner_of(record), Key.of(as_chart(record))
        if owner and owner != hub_id:
            return ExistingRelease(conflict=OTHER_HUB + owner)
        if owner and chart != key and (refusal := conflict_with(Record.of(record), adopt=adopt)):
            return ExistingRelease(conflict=refusal)
        if chart == key and (owner or ownership.was_unjoined(record, hub_id)):
            return ExistingRelease()
    history = await release.history()
    if not history or (wanted.spec.replace and is_replaceable(history)):
        return ExistingRelease()
    if adopt:
        return ExistingRelease(adopted=await release.content(history[-1]))
    return ExistingRelease(
        conflict=f"{CONFLICT}the member already has a release {release} that Navarch does not manage"
    )
