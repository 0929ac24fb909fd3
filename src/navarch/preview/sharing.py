"""Adds to an explanation how a Service is shared, which only the running hub knows."""

from msgspec.structs import replace

from navarch.api import served
from navarch.kube import Client
from navarch.objects.identity import Key
from navarch.preview.explain import Explanation, explain
from navarch.simulator.snapshot import MissingTemplateError
from navarch.views.services import sharing_of


async def explain_with_sharing(client: Client, key: Key) -> Explanation:
    sharing = await sharing_of(client, key)
    try:
        found = await explain(client, key)
    except MissingTemplateError:
        if not sharing.rows:
            raise
        found = _without_template(key)
    if sharing.rows and key.group_kind == served.MULTI_CLUSTER_SERVICE.group_kind:
        found = replace(found, summary=f"it shares the Service {key.name}", clusters=[], problems=[])
    problems = [*found.problems, *(text for row in sharing.rows for text in row.problems)]
    warnings = [*found.warnings, *filter(None, [sharing.unknown])]
    return replace(found, problems=problems, warnings=warnings, sharing=sharing.rows)


def _without_template(key: Key) -> Explanation:
    return Explanation(
        api_version="",
        kind=key.kind,
        namespace=key.namespace,
        name=key.name,
        summary="it is not on the hub, and is shared from the members",
        problems=[],
        envelope="",
        policies=[],
        near_misses=[],
        clusters=[],
        conditions=[],
        warnings=[],
    )
