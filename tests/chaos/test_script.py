import os
import subprocess
import sys
from itertools import pairwise

from tests.chaos.faults import FAULTS
from tests.chaos.manifests import declared
from tests.chaos.script import LONG, Edit, Fault, Restore, Script

SCRIPT = Script(5, 110)


def steps(script):
    listed = [step for round_ in script.rounds for step in (*round_.opening, *round_.steps)]
    return [part for step in listed for part in (*(step.edits if isinstance(step, Restore) else ()), step)]


def test_a_seed_gives_the_same_steps_in_any_process():
    code = "from tests.chaos.test_script import *; print(*steps(SCRIPT))"
    environment = os.environ | {"PYTHONHASHSEED": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert printed.strip() == " ".join(map(str, steps(SCRIPT)))
    assert steps(Script(2, 10)) != steps(Script(1, 10))


def test_a_run_has_every_fault_and_each_round_a_long_one():
    faults = [[step for step in round_.steps if isinstance(step, Fault)] for round_ in SCRIPT.rounds]
    assert [len(of_round) for of_round in faults] == [25, 25, 25, 25, 10]
    assert {fault.name for of_round in faults for fault in of_round} == FAULTS.keys()
    assert [sum(fault.seconds >= LONG[0] for fault in of_round) for of_round in faults] == [1] * 5


def test_an_edit_is_one_write():
    worlds = [SCRIPT.start, *(step.world for step in steps(SCRIPT) if isinstance(step, Edit))]
    for before, after in pairwise(map(declared, worlds)):
        assert sum(before.get(place) != after.get(place) for place in before.keys() | after.keys()) == 1
