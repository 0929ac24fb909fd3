"""Gives the decision about a HelmChart its pinned archives, and the values in its Secrets."""

from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from navarch.api.helm import HELM_CHART
from navarch.errors import PendingError
from navarch.hub.cache.bindings import Bindings
from navarch.hub.cache.index import Scope
from navarch.hub.cache.sources import PolicySource
from navarch.hub.cache.summaries.summary import Summary, require_whole
from navarch.hub.cache.templates import Templates
from navarch.kube.runtime.signals import Signal
from navarch.objects.identity import SECRET, GroupKind, Key, Obj
from navarch.objects.pointers import dig, pick
from navarch.objects.rbac import ROLE_BINDING, makes_team
from navarch.planner.model.charts import ChartInputs, SecretValues
from navarch.planner.model.inputs import Hold, Inputs
from navarch.planner.overrides.chart_needs import ChartNeeds, chart_needs
from navarch.planner.status.charts import pins_of

FETCHING = "FetchingChart"
"""The reason of the hold on a chart whose archive is on its way."""


class Charts(PolicySource):
    """Works out what each chart needs, for the fetcher. It comes after the sources of overrides."""

    caches = ()

    def __init__(self, templates: Templates, bindings: Bindings) -> None:
        super().__init__(templates, bindings)
        self.needs: dict[Key, ChartNeeds] = {}
        """As of each chart's latest decision."""
        self.holds: dict[Key, Hold] = {}
        """Why a chart's latest decision did not get as far as its needs."""
        self.held = Signal[[Key]]()
        self.needed = Signal[[Key]]()
        """This chart's needs were worked out anew."""
        templates.changed.connect(self._template_changed)
        templates.kind_changed.connect(self._kind_changed)

    def kinds(self) -> set[GroupKind]:
        return {HELM_CHART, *(kind for needs in self.needs.values() for kind in _kinds_read(needs))}

    def secret(self, chart: Key, name: str) -> Obj | None:
        """A Secret in the chart's own namespace, which is all that a chart can reach.

        Raises PendingError while it is being fetched.
        """
        require_whole(found := self._templates.live(Key(*SECRET, chart.namespace, name)))
        return found

    def wants(self, key: Key, template: Obj) -> bool:
        return self.uses(key)

    def uses(self, secret: Key) -> bool:
        """Whether a chart that has been decided takes values or credentials from this object."""
        own = (needs for key, needs in self.needs.items() if key.namespace == secret.namespace)
        return secret.group_kind == SECRET and any(secret.name in needs.secret_names() for needs in own)

    def add_inputs(self, inputs: Inputs) -> Inputs:
        key, template = inputs.key, inputs.template
        if key.group_kind != HELM_CHART:
            return inputs
        self.holds.pop(key, None)
        if template is None or inputs.is_stand_in:
            self._note_hold(key, inputs.hold)
            return inputs
        needs = chart_needs(inputs, template)
        if hold := self._why_unknown(_kinds_read(needs)):
            self._note_hold(key, hold)
            return replace(inputs, template=None, hold=hold)
        self.needs[key] = needs
        live = self._templates.live
        require_whole(*(live(Key(*SECRET, key.namespace, name)) for name in needs.secret_names()))
        self.needed(key)
        pins = pins_of(template)
        # A revision without the archive would fail its first wave, so the decision waits for the attempt.
        if awaited := next((source for source in needs.sources if source not in pins), None):
            return replace(inputs, template=None, hold=Hold(FETCHING, f"fetching {awaited}"))
        is_teams = bool(needs.secret_keys) and self._has_team(key.namespace)
        secrets = {
            name: SecretValues(
                uid=secret["metadata"]["uid"],
                data=pick(secret.get("data") or {}, *sorted(keys)),
                is_teams=is_teams,
            )
            for name, keys in sorted(needs.secret_keys.items())
            if (secret := self.secret(key, name))
        }
        found = (structs.replace(pins[source], error="") for source in needs.sources if pins[source].digest)
        return replace(inputs, chart=ChartInputs(pins=tuple(found), secrets=secrets))

    def _note_hold(self, key: Key, hold: Hold | None) -> None:
        if hold and self._templates.live(key):
            self.holds[key] = hold
            self.held(key)

    def _has_team(self, namespace: str) -> bool:
        """Whether somebody who is no admin of the hub may write the namespace's Secrets."""
        grants = map(self._templates.live, self._templates.within(Scope.of_kind(ROLE_BINDING, namespace)))
        return any(grant and makes_team(grant) for grant in grants)

    def _why_unknown(self, kinds: Sequence[GroupKind]) -> Hold | None:
        for kind in kinds:
            self._templates.watch(kind)
        for kind in kinds:
            cache = self._templates.cache(kind)
            if cache is None or (cache.error and not cache.synced.is_set()):
                return Hold("TemplateUnknown", f"the chart depends on {kind.kind}s, which cannot be read")
            if not cache.synced.is_set():
                raise PendingError(f"{kind.kind}s are loading")
        return None

    def _template_changed(self, key: Key, old: Obj | None, new: Obj | None) -> None:
        if key.group_kind == HELM_CHART:
            if new is None:
                self.needs.pop(key, None)
                self.holds.pop(key, None)
            elif pins_differ(old, new):
                self._requeue([key])
        elif key.group_kind == SECRET and _may_differ(old, new):
            self._requeue_users(key.namespace, key.name)
        elif key.group_kind == ROLE_BINDING:
            self._requeue_users(key.namespace, None)

    def _kind_changed(self, kind: GroupKind) -> None:
        if kind in (SECRET, ROLE_BINDING):
            self._requeue_users("", None)

    def _requeue_users(self, namespace: str, secret: str | None) -> None:
        """Requeues the charts that use the Secret, or any with None. An undecided one may use them all."""
        if self._templates.cache(HELM_CHART):
            for key in list(self._templates.within(Scope.of_kind(HELM_CHART, namespace))):
                needs = self.needs.get(key)
                if needs is None or any(secret in (None, name) for name in needs.secret_names()):
                    self._requeue([key])


def pins_differ(old: Obj | None, new: Obj | None) -> bool:
    return bool(dig(old, "status", "pins") != dig(new, "status", "pins"))


def _may_differ(old: Obj | None, new: Obj | None) -> bool:
    return isinstance(old, Summary) or isinstance(new, Summary) or dig(old, "data") != dig(new, "data")


def _kinds_read(needs: ChartNeeds) -> list[GroupKind]:
    """RoleBindings tell whether a team can edit the Secrets that give values."""
    if needs.secret_keys:
        return [SECRET, ROLE_BINDING]
    return [SECRET] if needs.secret_names() else []
