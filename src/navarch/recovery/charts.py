"""A member's Helm releases, as `restore plan` and `orphans` deal with them."""

import base64
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from navarch.admin.discovery import resource_of
from navarch.api import served
from navarch.api.delivery import OTHER_HUB, Intent
from navarch.api.helm import HelmRelease, HelmReleaseSpec
from navarch.api.model import dump
from navarch.errors import NavarchError
from navarch.interpreters.volumes import is_storage, may_own_claims
from navarch.kube.resources import SECRETS
from navarch.member.failures import ConflictingObjectError, ForeignOwnerError
from navarch.member.helm import steps
from navarch.member.helm.commands import HelmCommands, masked
from navarch.member.helm.disposal import Disposal
from navarch.member.helm.history import StoredRelease
from navarch.member.helm.records import Record, Records, current_record, known_objects
from navarch.member.helm.removal import finish_removal
from navarch.member.ownership import owner_of
from navarch.objects.identity import Key, Obj, clone
from navarch.objects.pointers import dig, drop, parse_pointer, put
from navarch.preview.changes import Verb
from navarch.recovery.inventory import MemberInventory


class ReleaseEffect(NamedTuple):
    """What Helm would do on a member."""

    verb: Verb
    note: str


async def effect_on_release(member: MemberInventory, hub_id: str, intent: Intent) -> ReleaseEffect | None:
    """What a HelmChart's intent would have Helm do, if anything. Raises for a conflict."""
    spec = msgspec.json.decode(intent.manifest, type=HelmRelease).spec
    records = Records(member.client, hub_id)
    release = StoredRelease(member.client, spec.target_namespace, intent.key.name)
    record, history = current_record(await records.of(intent.key)), await release.history()
    if record and record.state.namespace != release.namespace:
        return ReleaseEffect(
            "update", f"Helm uninstalls it from {record.state.namespace}, and installs it anew"
        )
    if record is None:
        if (other := await records.fetch(release.namespace, release.name)) and (owner := owner_of(other)):
            if owner != hub_id:
                raise ForeignOwnerError(OTHER_HUB + owner)
            refusal = steps.conflict_with(left := Record.of(other), adopt=intent.handling.adopt)
            if refusal and left.chart != intent.key:
                raise ForeignOwnerError(refusal)
        if refusal := steps.conflict(history, str(release), spec, intent.handling):
            raise ConflictingObjectError(refusal)
    if steps.is_replaceable(history):
        return ReleaseEffect("create", f"Helm installs {spec.chart} {spec.version}")
    if record and record.state.inputs == steps.inputs_of(spec) and not record.state.attempt:
        return None
    version = (await release.content(history[-1])).chart_version
    change = "with other values" if version == spec.version else f"from {version} to {spec.version}"
    return ReleaseEffect("update", f"Helm upgrades the release {change}")


async def deployed_spec(member: MemberInventory, hub_id: str, chart: Key) -> HelmReleaseSpec:
    """What the hub last had Helm deploy. Only Helm's Secret has the values, so the record must match them."""
    record = current_record(await Records(member.client, hub_id).of(chart))
    if record is None or (spec := record.state.spec) is None or not spec.repo:
        raise NavarchError("its record does not say where its chart is; apply its HelmChart again")
    release = StoredRelease(member.client, record.state.namespace, chart.name)
    if last := await release.deployed():
        spec = replace(spec, values=last.values)
    if last is None or steps.inputs_of(spec) != record.state.inputs:
        raise NavarchError("its release no longer has the hub's values; apply its HelmChart again")
    return spec


def chart_from(key: Key, spec: HelmReleaseSpec) -> list[Obj]:
    """The HelmChart of a release, after a Secret if some of its values came from one. Pure."""
    values, hidden = clone(spec.values), dict[str, Any]()
    for path in map(parse_pointer, spec.secret_values):
        put(hidden, path, dig(values, *path))
        drop(values, *path)
    declared = dump(replace(spec, values=values, secret_values=()))
    del declared["digest"]
    metadata, secrets = {"name": key.name, "namespace": key.namespace}, []
    if hidden:
        name, text = f"adopted-{key.name}-values", base64.b64encode(msgspec.json.encode(hidden)).decode()
        secrets.append(SECRETS.manifest(metadata | {"name": name}, data={"values.yaml": text}))
        declared["valuesFrom"] = [{"secretName": name}]
    return [*secrets, resource_of(served.HELM_CHART).manifest(metadata, spec=declared)]


async def remove_or_release_chart(
    member: MemberInventory, hub_id: str, chart: Key, *, delete: bool, may_erase: bool
) -> None:
    """Uninstalls an orphan's release through the hub's proxy, or leaves it unmanaged."""
    records = Records(member.client, hub_id)
    for found in await records.of(chart):
        release, state = StoredRelease(member.client, found.state.namespace, chart.name), found.state
        if not delete:
            await records.delete(found)
            continue
        state = replace(state, objects=await known_objects(release, state))
        if not may_erase and any(is_storage(key) or may_own_claims(key) for key in state.objects):
            raise NavarchError("a volume's data may go with it, so it is removed only if you name it")
        # Stored first, in case the command is interrupted.
        record = await records.save(found, state)
        disposal = Disposal(release, hub_id, keep_data=False, delete_claims=state.removed)
        if (history := await release.history()) and steps.is_ours(state, history):
            helm = HelmCommands(
                disposal=disposal,
                timeout_seconds=state.timeout_seconds,
                checksum=state.checksum,
                prefix=member.client.prefix,
            )
            try:
                await helm.uninstall()
            except NavarchError as error:
                raise NavarchError(await masked(str(error), release, state.secret_values, None)) from None
        await finish_removal(records, record, disposal, await release.history(), wait=False)
