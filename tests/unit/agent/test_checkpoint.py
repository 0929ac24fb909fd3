import asyncio
import math
import random

import pytest
from msgspec.structs import replace

from navarch.agent.checkpoint import SHARD_BYTES
from navarch.api.delivery import Action, Intent, Report
from navarch.kube import UnreachableError
from navarch.link.messages import InterpreterConfig
from navarch.objects.identity import GroupKind, Key
from tests.support.secret_store import MemoryStore


def intent(name, size=2, seed=0):
    manifest = random.Random(seed).randbytes(size)
    return Intent(key=Key("", "ConfigMap", "shop", name), action=Action.APPLY, manifest=manifest, digest="d1")


WEB, LARGE = intent("web"), intent("large", SHARD_BYTES)
FINISHED = Report(key=WEB.key, action=Action.APPLY, digest="d1", finished=True)


def saved(*entries):
    store = MemoryStore()
    checkpoint = restart(store)
    for entry in entries:
        checkpoint.put(entry)
    asyncio.run(checkpoint.save())
    return store, checkpoint


def restart(store):
    store.changes_left = math.inf
    return asyncio.run(store.load())


def test_a_restart_finds_what_was_saved():
    config = InterpreterConfig(GroupKind("farm.io", "Hen"), b"{}")
    store, checkpoint = saved(WEB, config, LARGE)
    checkpoint.record_report(FINISHED)
    asyncio.run(checkpoint.save())
    found = restart(store)
    assert dict(found) == {WEB.key: WEB, config.key: config, LARGE.key: LARGE}
    assert found.finished_report(WEB.key) == FINISHED


def test_nothing_is_written_without_a_change():
    store, checkpoint = saved(WEB)
    store.changes_left = 0
    checkpoint.put(replace(WEB))
    checkpoint.record_report(replace(FINISHED, finished=False))
    asyncio.run(checkpoint.save())


def test_a_dropped_key_counts_as_stored_until_the_drop_is_saved():
    store, checkpoint = saved(WEB)
    checkpoint.drop(WEB.key)
    store.changes_left = 0
    with pytest.raises(UnreachableError):
        asyncio.run(checkpoint.save())
    assert WEB.key not in checkpoint
    assert checkpoint.is_stored(WEB.key)
    store.changes_left = 1
    asyncio.run(checkpoint.save())
    assert not checkpoint.is_stored(WEB.key)
    assert store.secrets == {}


@pytest.mark.parametrize("changes", range(5))
def test_a_crash_during_a_save_leaves_the_old_entry_or_the_new(changes):
    store, checkpoint = saved(LARGE)
    count = len(store.secrets)
    checkpoint.put(edited := intent("large", SHARD_BYTES, seed=1))
    store.changes_left = changes
    with pytest.raises(UnreachableError):
        asyncio.run(checkpoint.save())
    assert restart(store)[LARGE.key] == (LARGE if changes < count else edited)
    assert len(store.secrets) == count


DAMAGE = {
    "a head is garbled": lambda secrets: secrets["state-0"].update(data=b"garbage"),
    "a tail is lost": lambda secrets: secrets.pop(max(secrets)),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_shard_costs_only_its_own_entries(damage):
    store, _ = saved(LARGE, WEB)
    damage(store.secrets)
    assert dict(restart(store)) == {WEB.key: WEB}


AFTER_FINISHING = {
    "the same intent": (lambda checkpoint: checkpoint.put(WEB), True),
    "a hold": (lambda checkpoint: checkpoint.put(Intent(key=WEB.key, action=Action.HOLD)), True),
    "an edit": (lambda checkpoint: checkpoint.put(replace(WEB, digest="d2")), False),
    "it runs again": (lambda checkpoint: checkpoint.record_report(replace(FINISHED, finished=False)), False),
    "dropped and sent again": (lambda checkpoint: (checkpoint.drop(WEB.key), checkpoint.put(WEB)), False),
}


@pytest.mark.parametrize(("change", "is_finished"), AFTER_FINISHING.values(), ids=AFTER_FINISHING)
def test_how_long_work_counts_as_finished(change, is_finished):
    _, checkpoint = saved(WEB)
    checkpoint.record_report(FINISHED)
    change(checkpoint)
    assert checkpoint.finished_report(WEB.key) == (FINISHED if is_finished else None)
