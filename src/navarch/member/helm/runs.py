"""Runs Helm in the background, so that it holds none of the syncer's workers, and records each attempt."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import structlog
from msgspec.structs import replace

from navarch.api.conditions import clip
from navarch.api.delivery import Action, Report
from navarch.api.helm import ArchiveSource, HelmRelease, archive_digest
from navarch.errors import NavarchError
from navarch.kube import ConflictError
from navarch.member.failures import describe
from navarch.member.helm.commands import HelmCommands, masked
from navarch.member.helm.drops import DropRefusedError
from navarch.member.helm.history import StoredRelease, StoredRevision
from navarch.member.helm.records import Record, Records, known_objects
from navarch.member.helm.slots import STARTING_SECONDS, shared_slots
from navarch.member.helm.steps import Step, next_attempt
from navarch.objects.identity import Key

_RELEASE_GRACE_SECONDS = 20.0
log = structlog.get_logger()


@dataclass(kw_only=True)
class HelmRun:
    """One attempt, from its wait for a slot until its outcome is recorded."""

    step: Step
    goal: str
    intent_goal: str
    """The goal of the intent that it serves. One that moves a release takes an uninstall on the way."""
    record: Record
    records: Records
    commands: HelmCommands
    archives: ArchiveSource
    allow: Callable[[], Awaitable[None]]
    """Waits for the epoch guard, and raises if the intent has been withdrawn."""
    report: Report
    """The release as it was last seen."""
    wanted: HelmRelease | None = None
    adopt: bool = False
    former: StoredRelease | None = None
    """The release that this one is to replace. While there is one, the install is only a dry run."""
    last_error: str = ""
    """How the attempt before this one failed. It is reported until this one has ended."""

    started_at: float | None = None
    succeeded: bool = False
    dry_run_objects: tuple[Key, ...] = ()
    """The objects that a dry run has rendered."""
    refusal: str = ""
    """Why Helm could not be started, or its outcome not be recorded."""
    is_stuck: bool = False
    """What Helm waits for is failing."""
    task: asyncio.Task[None] | None = None

    @property
    def seconds(self) -> float:
        return 0 if self.started_at is None else time.monotonic() - self.started_at

    @property
    def is_dry_run(self) -> bool:
        return self.former is not None

    @property
    def verb(self) -> str:
        return self.step.name.lower()

    def defers_status(self, goal: str) -> bool:
        """Whether its outcome may wait a moment, while Helm delivers the same chart to other members."""
        is_recent = self.succeeded and goal == self.intent_goal and self.seconds < STARTING_SECONDS
        return is_recent and shared_slots().is_starting(self.record.chart)

    def yields_to(self, action: Action, goal: str) -> bool:
        """Whether a new intent ends this run. One that has begun may be in a migration, so an edit waits."""
        if self.started_at is None:
            return action in (Action.HOLD, Action.RELEASE) or goal != self.intent_goal
        if action is Action.RELEASE:
            return self.seconds > _RELEASE_GRACE_SECONDS
        if action is Action.REMOVE:
            return self.step is not Step.UNINSTALL
        return action is Action.APPLY and goal != self.intent_goal and self.is_stuck

    async def stop(self) -> None:
        if self.task:
            self.task.cancel()
            await asyncio.wait([self.task])

    async def run(self) -> None:
        chart = self.record.chart
        try:
            async with shared_slots().take(chart, id(self.records)):
                archive = await self._archive()
                await self.allow()
                self.started_at = time.monotonic()
                await self._attempt(archive)
        except ConflictError:
            pass  # The intent or the record has changed, and is looked at again.
        except Exception as error:
            self.refusal = describe(chart, error)
            if not isinstance(error, NavarchError):
                log.exception("unexpected failure", key=str(chart))

    async def _archive(self) -> bytes:
        if self.wanted is None:
            return b""
        archive = await self.archives(digest := self.wanted.spec.digest)
        if archive_digest(archive) != digest:
            raise NavarchError(f"the chart's archive does not have its digest {digest}")
        return archive

    async def _attempt(self, archive: bytes) -> None:
        release, state, wanted = self.commands.release, self.record.state, self.wanted
        earlier, attempt = state.attempt, next_attempt(state.attempt, self.goal, time.time())
        history = await release.history()
        objects = await known_objects(release, state, history)
        state = replace(state, attempt=attempt, objects=objects, removed=False)
        if wanted:
            spec, pointers = wanted.spec, {*state.secret_values, *wanted.spec.secret_values}
            state = replace(state, wait=spec.wait, secret_values=tuple(sorted(pointers)))
            state = replace(state, timeout_seconds=self.commands.timeout_seconds)
        digest = None
        if self.step is Step.INSTALL:  # Whatever was deployed before is gone.
            state, digest = replace(state, inputs="", checksum=""), ""
        self.record = await self.records.save(self.record, state, wanted.metadata if wanted else None, digest)
        step = "dry run" if self.is_dry_run else self.verb
        log.info("running Helm", step=step, release=str(release), member=release.client.server)
        try:
            await self._helm(archive, history)
        except DropRefusedError:  # Helm has done nothing, so this was no attempt.
            await self.records.save(self.record, replace(state, attempt=earlier))
        except NavarchError as error:
            cause = await masked(
                str(error), release, state.secret_values, wanted.spec.values if wanted else None
            )
            failed = replace(
                attempt, at=time.time(), error=clip(f"Helm cannot {self.verb} the release: {cause}")
            )
            log.warning("Helm failed", step=step, release=str(release), member=release.client.server)
            state = replace(self.record.state, attempt=failed, objects=await known_objects(release, state))
            self.record = await self.records.save(self.record, state)
            is_new = self.step is Step.INSTALL and not (self.is_dry_run or state.adopted)
            if is_new and wanted and wanted.spec.atomic:
                await self._undo_install()
        else:
            self.succeeded = True
            if self.is_dry_run:
                await self.records.save(self.record, replace(state, attempt=None))

    async def _helm(self, archive: bytes, history: list[StoredRevision]) -> None:
        commands = self.commands
        if self.wanted is None:
            await commands.uninstall()
        elif self.former:
            self.dry_run_objects = await commands.dry_run_install(
                self.wanted.spec, archive, self.former, adopt=self.adopt
            )
        else:
            checksum = await commands.deploy(self.step, self.wanted.spec, archive, history, adopt=self.adopt)
            self.record = await self.records.save(self.record, replace(self.record.state, checksum=checksum))

    async def _undo_install(self) -> None:
        """What `atomic` asks for. If this fails too, the next attempt replaces the failed revision."""
        commands = self.commands
        try:
            if (history := await commands.release.history()) and history[-1].inputs:
                await commands.uninstall()
                await commands.disposal.sweep(self.record.state.objects, (), wait=False)
        except NavarchError:
            log.warning("cannot uninstall a failed release", release=str(commands.release))
