"""Which template a binding stands for, and in which API versions that template can be sent."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from navarch.api.kinds.bindings import Binding
from navarch.objects.identity import Obj
from navarch.planner.model.inputs import Hold
from navarch.planner.placement.dependencies import pinning

_TAKEOVER_TIMEOUT = timedelta(seconds=10)
"""How long a re-created template waits for its old copies to leave a slow cluster."""


class TemplateLookup(NamedTuple):
    """The result of looking for a template. With neither field, it is proven deleted or was never bound."""

    template: Obj | None = None
    hold: Hold | None = None
    """Why nothing about it may change, as when it is unknown whether it exists."""


def may_take_over(
    binding: Binding, dependents: Iterable[Binding], is_ready: Callable[[str], bool], now: datetime
) -> bool:
    """Whether a re-created template may have the binding of the deleted one.

    It normally waits for the old copies to go, so that it gets new ones. A stuck cluster stops no other.
    """
    metadata, spec = binding.metadata, binding.spec
    if not metadata.owner_references and not metadata.deletion_timestamp:
        return True
    if pinning(spec.resource.key, dependents, spec.named_clusters()):
        return True  # The old copies outlast their template, and would be waited for in vain.
    if spec.wanted_clusters() or not spec.leaving:
        return False
    has_timed_out = now - (metadata.deletion_timestamp or now) > _TAKEOVER_TIMEOUT
    return has_timed_out or not any(is_ready(removal.name) and not removal.brake for removal in spec.leaving)


def preferred_versions(template: Obj, served: Sequence[str], named: Iterable[str]) -> list[str]:
    """The versions in which a template can be sent, best first.

    Versions of a custom kind may differ in their fields, so the apiVersions that policies have `named`
    come before the cached one.
    """
    first = [version for api_version in named if (version := api_version.rpartition("/")[2]) in served]
    return list(dict.fromkeys([*first, template["apiVersion"].rpartition("/")[2], *served]))
