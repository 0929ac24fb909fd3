"""Asking for a plan without starting a process, and seeing what members really have."""

import asyncio
import json

from navarch.kube import Client, load_kubeconfig
from navarch.objects.identity import clone
from navarch.preview.diffs.objects import without_marks
from navarch.preview.files import Namespaces
from navarch.preview.plan import PlanOptions, make_plan, make_plan_offline
from tests.support.manifests import cluster, config_map, deployment, labelled, resource, secret, service


def ask(kubeconfig, question, *arguments, **options):
    async def run():
        async with Client(await load_kubeconfig(kubeconfig)) as client:
            return await question(client, *arguments, **options)

    return asyncio.run(run())


def plan(hub, *objects, **options):
    return ask(
        hub.kubeconfig, make_plan, [clone(each) for each in objects], Namespaces(), PlanOptions(**options)
    )


def plan_offline(*objects, base=(), **options):
    objects, base = ([clone(each) for each in manifests] for manifests in (objects, base))
    return asyncio.run(make_plan_offline(objects, Namespaces(), PlanOptions(**options), base=base))


def clusters(*names, **labels):
    return [labelled(cluster(name), labels) for name in names]


def binding_policy(name, namespace, *on, **clause):
    selectors = [{"matchLabels": {"name": each}} for each in on]
    spec = {"clusterSelectors": selectors, "downsync": [{"namespaces": [namespace], **clause}]}
    return resource("control.kubestellar.io/v1alpha1", "BindingPolicy", name, spec=spec)


def subscription(name, feeds, weights, *, divided=False):
    spec = {
        "feeds": [
            {"apiVersion": each["apiVersion"], "kind": each["kind"], **_name_of(each)} for each in feeds
        ],
        "subscribers": [
            {"clusterAffinity": {"matchLabels": {"name": cluster}}, "weight": weight}
            for cluster, weight in weights.items()
        ],
        **({"schedulingStrategy": "Dividing", "dividingScheduling": {"type": "Static"}} if divided else {}),
    }
    return resource(
        "apps.clusternet.io/v1alpha1", "Subscription", name, feeds[0]["metadata"]["namespace"], spec=spec
    )


def _name_of(manifest):
    return {field: manifest["metadata"][field] for field in ("name", "namespace")}


def actions(changes):
    return {(change.cluster, change.action, change.name) for change in changes}


def edits(diff):
    """The lines that a diff adds and removes."""
    return [f"{line[0]}{line[1:].strip()}" for line in diff.splitlines() if line[0] in "+-"]


def kubectl(hub, verb, *objects, flags=()):
    result = hub.kubectl(verb, "-f", "-", *flags, stdin="\n".join(map(json.dumps, objects)))
    assert result.returncode == 0, result.stderr


def copies_in(namespace, members):
    """By cluster, kind and name, without what the member or the hub's bookkeeping added."""
    kinds = [make(namespace) for make in (deployment, config_map, secret, service)]
    return {
        (member.name, like["kind"], copy["metadata"]["name"]): _declared(like, copy)
        for member in members
        for like in kinds
        for copy in member.list(like, labelSelector="navarch.io/hub")
    }


def _declared(like, copy):
    metadata = {
        name: copy["metadata"].get(name, {}) for name in ("name", "namespace", "labels", "annotations")
    }
    metadata["annotations"].pop("deployment.kubernetes.io/revision", None)
    body = {name: value for name, value in copy.items() if name != "status"}
    return without_marks(
        body | {"apiVersion": like["apiVersion"], "kind": like["kind"], "metadata": metadata}
    )
