"""Leader election on a Lease.

A lease does not fence: a leader that was paused may still have a write on its way, so writes need their
own preconditions. No clock is compared with another machine's.
"""

import asyncio
import contextlib
import os
import secrets
import socket
import time
from collections.abc import Awaitable, Callable
from functools import partial
from http import HTTPStatus
from pathlib import Path

import psutil
import structlog

from navarch.kube.client import Client
from navarch.kube.errors import ApiError, ConflictError, KubeError
from navarch.kube.resources import LEASES
from navarch.kube.runtime.informer import Informer
from navarch.kube.runtime.retry import ErrorLog
from navarch.kube.transport import write_fence
from navarch.objects.clock import utc_now
from navarch.objects.digests import digest
from navarch.objects.identity import Obj

_HOLDER = "/spec/holderIdentity"
log = structlog.get_logger()


class Lease:
    """One candidate in an election."""

    def __init__(
        self,
        client: Client,
        namespace: str,
        name: str,
        *,
        seconds: int = 15,
        identity: str = "",
        address: str = "",
    ) -> None:
        self.identity = identity or f"{socket.gethostname()}@{address}_{_process_space()}_{os.getpid()}"
        self.address = address
        """Where the others can reach this process."""
        self.held = asyncio.Event()
        """Set while this process can be sure that no other leads."""
        self.holder = ""
        """Who led when the Lease was last read."""
        self._client, self._namespace, self._name, self._seconds = client, namespace, name, seconds
        self._seen: tuple[object, float] = None, 0.0
        self._expiry: asyncio.TimerHandle | None = None
        self._errors = ErrorLog("cannot use the lease", lease=name)
        self._sure_until = 0.0
        self._acquired_at = ""
        """When it was last taken after a time in which another may have led."""
        self._holder_test = {"op": "test", "path": _HOLDER, "value": self.identity}

    @property
    def leader_address(self) -> str:
        return self.holder.rpartition("@")[2].partition("_")[0] if "@" in self.holder else ""

    async def lead(self, work: Callable[[], Awaitable[None]], *, keep_running: bool = False) -> None:
        """Run `work` whenever this process leads, until it returns or raises. Then hand over at once.

        Its writes wait while a renewal is late, and it is cancelled if that lasts. With `keep_running` it
        runs on until another leader is seen, and must itself wait for `held` before it writes.
        """
        try:
            while True:
                await self._acquire()
                log.info("leading", lease=self._name)
                working = asyncio.create_task(self._fenced(work, keep_running))
                renewing = asyncio.create_task(self._renew(keep_running))
                try:
                    done, _ = await asyncio.wait([working, renewing], return_when=asyncio.FIRST_COMPLETED)
                finally:
                    working.cancel()
                    renewing.cancel()
                    await asyncio.wait([working, renewing])
                if working in done:
                    return working.result()
                renewing.result()
                log.warning("no longer leading", lease=self._name)
        finally:
            await self._release()

    async def _fenced(self, work: Callable[[], Awaitable[None]], keep_running: bool) -> None:
        """Runs the work behind the write fence: after a long pause, a write can outrun the cancellation."""
        if not keep_running:
            write_fence.set(partial(self._may_write, self._acquired_at))
        await work()

    async def _may_write(self, acquired_at: str) -> bool:
        while acquired_at == self._acquired_at and time.monotonic() >= self._sure_until:
            self.held.clear()
            await self.held.wait()
        return acquired_at == self._acquired_at

    async def _acquire(self) -> None:
        self.held.clear()
        if await self._try():
            return
        log.info("standing by", lease=self._name, leader=self.holder)
        changed = asyncio.Event()
        watch = Informer(
            self._client, LEASES, bool, lambda *_: changed.set(), namespace=self._namespace, name=self._name
        )
        watching = asyncio.create_task(watch.run())
        try:
            while not await self._try():
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(self._until_next_try()):
                        await changed.wait()
                changed.clear()
        finally:
            watching.cancel()

    def _until_next_try(self) -> float:
        usual, left = self._seconds / 15, self._seen[1] + self._seconds - time.monotonic()
        return left if 0 < left < usual else usual

    async def _renew(self, keep_running: bool) -> None:
        """Renews the Lease, and returns when it is lost.

        A busy process or server can make a renewal late. Writes then wait, but all is lost only if another
        has led meanwhile, or if one more try fails.
        """
        pause = self._seconds / 5
        while self.holder == self.identity or (keep_running and not self.holder):
            await asyncio.sleep(pause)
            began, acquired_at = time.monotonic(), self._acquired_at
            is_late = began >= self._sure_until
            is_renewed = await self._try(is_patient=is_late and not keep_running)
            if not keep_running and (self._acquired_at != acquired_at or (is_late and not is_renewed)):
                break
            if self.holder != self.identity:  # Even a vacant Lease may be taken at any moment.
                self.held.clear()
            pause = max(self._seconds / 30, began + self._seconds / 5 - time.monotonic() if is_renewed else 0)
        self.held.clear()

    async def _try(self, *, is_patient: bool = False) -> bool:
        sure_for, began = self._seconds * 2 / 3, time.monotonic()
        try:
            # Half leaves a leader time for a second try.
            async with asyncio.timeout(sure_for if is_patient else sure_for / 2):
                if not (await self._extend() or await self._acquire_or_renew()):
                    return False
        except TimeoutError:
            if self._client.transport.is_throttled(LEASES.path(self._namespace, self._name)):
                self._errors.warn("the API server has asked to retry later")
            else:
                self._errors.warn("the API server did not answer in time")
                await self._client.transport.drop_dead_connections()
            return False
        except KubeError as error:
            if not isinstance(error, ConflictError):
                self._errors.warn(error)
            return False
        if self._expiry:
            self._expiry.cancel()
        self.holder, self._sure_until = self.identity, began + sure_for
        left = self._sure_until - time.monotonic()
        self._expiry = asyncio.get_running_loop().call_later(max(0, left), self.held.clear)
        self._errors.clear()
        if left > 0:
            self.held.set()
        return True

    async def _extend(self) -> bool:
        """Renews in one request, which an earlier one that lands late cannot make fail."""
        if self.holder != self.identity:
            return False
        change = self._holder_test, {"op": "add", "path": "/spec/renewTime", "value": _now()}
        try:
            await self._client.patch(LEASES, self._name, self._namespace, change)
        except ApiError as error:
            if error.code not in (HTTPStatus.NOT_FOUND, HTTPStatus.UNPROCESSABLE_ENTITY):
                raise
            return False
        return True

    async def _acquire_or_renew(self) -> bool:
        lease = await self._client.get(LEASES, self._name, self._namespace)
        spec: Obj = (lease or {}).get("spec") or {}
        self.holder, now = spec.get("holderIdentity") or "", _now()
        if self.holder != self.identity:
            if self.holder and not self._has_expired(spec) and not _has_exited(self.holder):
                return False
            transitions = spec.get("leaseTransitions", -1) + 1
            spec = {"holderIdentity": self.identity, "acquireTime": now, "leaseTransitions": transitions}
            if time.monotonic() >= self._sure_until:
                self._acquired_at = now
        spec |= {"renewTime": now, "leaseDurationSeconds": self._seconds}
        if lease:
            await self._client.replace(LEASES, lease | {"spec": spec})
        else:
            metadata = {"name": self._name, "namespace": self._namespace}
            await self._client.create(LEASES, {"metadata": metadata, "spec": spec})
        return True

    def _has_expired(self, spec: Obj) -> bool:
        if spec != self._seen[0]:
            self._seen = spec, time.monotonic()
        return bool(time.monotonic() - self._seen[1] > spec.get("leaseDurationSeconds", self._seconds))

    async def _release(self) -> None:
        self.held.clear()
        if self.holder != self.identity:
            return
        change = self._holder_test, {"op": "remove", "path": _HOLDER}
        with contextlib.suppress(KubeError, TimeoutError):  # Then the next leader waits it out.
            async with asyncio.timeout(2):
                await self._client.patch(LEASES, self._name, self._namespace, change)


def _now() -> str:
    return utc_now().strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def _process_space() -> str:
    """An id shared by processes that see each other's PIDs. Where that cannot be told, a unique one."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        return digest([boot, Path("/proc/self/ns/pid").stat().st_ino], 12)
    except OSError:
        return secrets.token_hex(6)


def _has_exited(holder: str) -> bool:
    """Whether the holder is a dead local process, so that its successor need not wait for the Lease."""
    rest, _, pid = holder.rpartition("_")
    if not pid.isdecimal() or not rest.endswith(f"_{_process_space()}"):
        return False
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)
