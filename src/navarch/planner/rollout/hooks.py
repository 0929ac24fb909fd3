"""Recognises templates that run once, and the hooks of Helm and Argo CD, which their tool deletes again."""

from navarch.api.helm import hook_events
from navarch.objects.identity import GroupKind, Key, Obj
from navarch.objects.pointers import dig
from navarch.planner.model.workloads import JOB

_POD = GroupKind("", "Pod")
_EARLY_EVENTS = {"pre-install", "pre-upgrade", "pre-rollback", "PreSync"}


def runs_once(key: Key, template: Obj) -> bool:
    """Whether a copy does its work and ends, so that making it again does that work again."""
    if key.group_kind == _POD:
        return dig(template, "spec", "restartPolicy") in ("Never", "OnFailure")
    return key.group_kind == JOB


def is_hook(template: Obj) -> bool:
    return bool(hook_events(template))


def runs_first(key: Key, template: Obj) -> bool:
    """Whether its tool waits for it to finish before it applies the rest of a change."""
    return runs_once(key, template) and not _EARLY_EVENTS.isdisjoint(hook_events(template))
