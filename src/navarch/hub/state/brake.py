"""The removals that wait at the deletion brake, and the rulings that their bindings do not show yet."""

from navarch.api.kinds.bindings import Binding, BindingSpec
from navarch.hub.cache.bindings import Bindings
from navarch.kube import Name
from navarch.kube.runtime.signals import Signal
from navarch.objects.identity import Key
from navarch.planner.brake import Removal
from navarch.planner.model.inputs import Ruling
from navarch.planner.model.workloads import is_workload


class Brake:
    """Indexes the removals that bindings record as Pending or Held. With no limit, the brake is off."""

    def __init__(self, bindings: Bindings) -> None:
        self.limit: int | None = None
        self.asked = Signal[[]]()
        """A new removal is pending."""
        self.ruled = Signal[[Key]]()
        self._pending: dict[Key, set[Removal]] = {}
        self._rulings: dict[Key, dict[Removal, Ruling]] = {}
        self._held: dict[Key, set[Removal]] = {}
        bindings.store.indexed.connect(self._index)

    @property
    def idle(self) -> bool:
        """Whether no binding records a removal as Pending."""
        return not (self._pending or self._rulings)

    def pending(self) -> set[Removal]:
        """Those that have no ruling yet."""
        return set[Removal]().union(*self._pending.values())

    def held(self) -> set[Removal]:
        return set[Removal]().union(*self._held.values())

    def rulings(self, key: Key) -> dict[str, Ruling] | None:
        if self.limit is None:
            return None
        return {removal.cluster: ruling for removal, ruling in self._rulings.get(key, {}).items()}

    def record(self, removal: Removal, ruling: Ruling) -> None:
        key = removal.key
        if removal in self._pending.get(key, ()):
            self._pending[key].remove(removal)
            if not self._pending[key]:
                del self._pending[key]
            self._rulings.setdefault(key, {})[removal] = ruling
            self.ruled(key)

    def _index(self, _: Name, old: Binding | None, new: Binding | None) -> None:
        if not (_is_removing(old) or _is_removing(new)) or not (binding := new or old):
            return
        key = binding.spec.resource.key
        asking, held = (_removals(new.spec, state) if new else set() for state in ("Pending", "Held"))
        known = self._pending.pop(key, set())
        self._held.pop(key, None)
        earlier = self._rulings.pop(key, {})
        if rulings := {removal: ruling for removal, ruling in earlier.items() if removal in asking}:
            self._rulings[key] = rulings
        if unruled := asking - rulings.keys():
            self._pending[key] = unruled
            if unruled != known:
                self.asked()
        if held:
            self._held[key] = held


def _is_removing(binding: Binding | None) -> bool:
    return binding is not None and bool(binding.spec.leaving or binding.spec.drops)


def _removals(spec: BindingSpec, state: str) -> set[Removal]:
    key, runs_pods = spec.resource.key, is_workload(spec)
    braked = (left for left in spec.leaving if left.brake == state)
    copies = {Removal(key, left.name, left.workloads or runs_pods, left.unplaced) for left in braked}
    return copies | {Removal.of_drop(key, drop) for drop in spec.drops if drop.brake == state}
