"""The interface of an interpreter, with the default behaviour for a kind that has none."""

import asyncio
import contextvars
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime
from typing import TypeVar

from navarch.api.kinds.bindings import Component, Dependency, ReplicaRequirements
from navarch.api.kinds.copies import CopyStatus, Health
from navarch.errors import NavarchError
from navarch.interpreters.causes.symptoms import Symptoms, by_conventions
from navarch.interpreters.status import whole_number
from navarch.interpreters.webhooks.rounds import with_answers
from navarch.objects.apportion import Split
from navarch.objects.identity import Obj
from navarch.objects.pointers import Path, dig
from navarch.objects.quantities import Resources, add_resources, parse_resources

RETRY_SECONDS = 5
"""The delay before a failed call is retried, since a script can fail for no fault of the object."""
MAX_COMPONENTS, MAX_COMPONENT_NAME = 256, 32


class InterpreterError(NavarchError):
    """An object could not be interpreted. Whatever depends on the result is held as it is."""


@dataclass(frozen=True)
class Workload:
    """A template's replica count and what one replica needs, or else its components."""

    replicas: int
    requirements: ReplicaRequirements | None = None
    components: tuple[Component, ...] = ()
    """With these it is never divided, and `replicas` is 1: one whole set of them."""

    @classmethod
    def of_components(cls, components: Iterable[Component]) -> "Workload | None":
        if len(listed := tuple(components)) > MAX_COMPONENTS:
            raise InterpreterError(f"a workload may have at most {MAX_COMPONENTS} components")
        return cls(1, components=listed) if listed else None

    @property
    def requests(self) -> Resources:
        """What all its pods request together."""
        parts = [(part.replicas, part.replica_requirements) for part in self.components]
        return add_resources(
            {name: amount * replicas for name, amount in parse_resources(needs.resource_request).items()}
            for replicas, needs in parts or [(self.replicas, self.requirements)]
            if needs
        )


@dataclass(frozen=True)
class Share:
    """One cluster's part of a workload."""

    replicas: int
    cluster: str = ""
    split: Split | None = field(default=None, compare=False)
    """Every cluster's replicas, if they were divided. A Job splits its completions by them."""
    completions: int | None = None
    """A Job's completions on this cluster, if they are already fixed."""


class Interpreter:
    """Reads and changes the objects of one kind.

    No method changes its arguments, unless it says so. Any may raise `InterpreterError`.
    """

    blocking: bool = False
    """Whether calls may need a script or a webhook, and so must go through `run_interpreter`."""

    member_fields: tuple[Path, ...] = ()
    """Fields that a member's own controllers fill in. They are never reported as drift.

    A plain path keeps the copy's live value. One with a "*" step only excuses what the manifest lacks.
    """

    replica_field: Path | None = None
    """Where the replica count is, if that is known."""

    @property
    def reads_managed_fields(self) -> bool:
        """Whether `prune` needs the template's managedFields, to tell what the user set."""
        return False

    def prune(self, template: Obj) -> None:
        """Remove, in place, what the hub's API server generated for this kind.

        The template still has its status, and its managedFields if `reads_managed_fields`.
        """

    def workload(self, template: Obj) -> Workload | None:
        """The template's replicas, or None for a kind that goes whole to every chosen cluster."""
        return None

    def limits(self, manifest: Obj) -> Resources:
        """The resource limits of one replica, or one set of components, as far as they are known."""
        return {}

    def revise(self, manifest: Obj, share: Share) -> Obj:
        """The manifest with one cluster's replicas. It may be changed in place."""
        return manifest

    def dependencies(self, manifest: Obj) -> Sequence[Dependency]:
        return ()

    def retain(self, manifest: Obj, copy: Obj) -> Obj:
        """The manifest to apply over an existing copy. It may be changed in place."""
        return manifest

    def reflect(self, copy: Obj) -> Obj | None:
        """The part of a copy's status that is reported to the hub."""
        status = copy.get("status")
        return status if isinstance(status, dict) else None

    def health(self, copy: Obj) -> Health:
        return "Healthy"

    def symptoms(self, copy: Obj, health: Health) -> Symptoms | None:
        """What the copy's status says of why it does not work. None if it does. This never runs a script."""
        return by_conventions(copy, health)

    def wanted(self, copy: Obj) -> int | None:
        """The count that a copy's ready replicas, or a Job's successes, are to reach."""
        return whole_number(dig(copy, *self.replica_field)) if self.replica_field else None

    def finished(self, obj: Obj) -> bool:
        """Whether a template or a copy has run to its end, and must not run again."""
        return False

    def aggregate(
        self, template: Obj, copies: Sequence[CopyStatus], *, per_cluster: bool, now: datetime
    ) -> Obj | None:
        """The template's whole new status, or None to leave it alone.

        There is one item for each target cluster, also for those that have not reported. An item is
        `applied` only if its copy was made from the template as it is now. Given its own result as the
        template's status, this returns the same again, whatever the time.
        """
        return None


T = TypeVar("T")

# These threads only wait for scripts. There are many, so that one stuck kind leaves some for the rest.
_THREADS = ThreadPoolExecutor(max_workers=128, thread_name_prefix="script")


async def run_interpreter(interpreter: Interpreter, call: Callable[[], T]) -> T:
    """Makes a call that uses the interpreter. With webhooks it is made again once they have answered."""
    if not interpreter.blocking:
        return call()
    loop = asyncio.get_running_loop()
    return await with_answers(lambda: loop.run_in_executor(_THREADS, contextvars.copy_context().run, call))
