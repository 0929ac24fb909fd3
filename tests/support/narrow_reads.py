"""Asking one question with a narrow read of the hub, and again with a wide one."""

import asyncio
import math

import pytest

from navarch.kube import Client, load_kubeconfig
from navarch.simulator.narrow import attempts


def ask_both_ways(kubeconfig, question, *arguments):
    """The answer, which must be the same, and the kinds that the narrow read listed whole after all."""
    narrow, listed = _ask(kubeconfig, question, arguments, min_bindings=1)
    wide, all_listed = _ask(kubeconfig, question, arguments, min_bindings=math.inf)
    assert narrow == wide
    assert {"Deployment", "ResourceBinding"} <= all_listed
    return narrow, listed & {"Deployment", "ResourceBinding"}


def _ask(kubeconfig, question, arguments, min_bindings):
    listed, pages = set(), Client.pages

    def noting_pages(client, resource, namespace="", **options):
        if not options.get("fields"):
            listed.add(resource.kind)
        return pages(client, resource, namespace, **options)

    async def run():
        async with Client(await load_kubeconfig(kubeconfig)) as client:
            return await question(client, *arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(attempts, "MIN_BINDINGS", min_bindings)
        patch.setattr(Client, "pages", noting_pages)
        return asyncio.run(run()), listed
