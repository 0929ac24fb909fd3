"""Reads and releases the restore of a site's hub."""

from collections import Counter

from tests.support.sites import command, succeed
from tests.support.waits import becomes, eventually


def on_each(site, read):
    return [read(member) for member in site.members]


def writes(site):
    """An agent keeps its own state in Secrets."""
    total = sum(on_each(site, lambda member: member.writes()), Counter())
    return {name: total[name] for name in ("configmaps", "deployments", "namespaces")}


def planned(outcome, home):
    changes = outcome.json["changes"]
    return {(c["cluster"], c["action"], c["name"]): c for c in changes if c["namespace"] == home}


def orphans(hub, home):
    found = succeed(hub, "orphans", "-n", home, "-o", "json").json["orphans"]
    return {(each["cluster"], each["name"]) for each in found}


def restore_status(hub):
    return succeed(hub, "restore", "status", "-o", "json").json


def wait_for_hold(hub):
    becomes(lambda: restore_status(hub)["phase"], "Holding")
    return restore_status(hub)["cause"]


def release(site):
    site.wait_for_members()
    eventually(lambda: command(site.hub, "restore", "release", "--yes").code == 0, "a release")
