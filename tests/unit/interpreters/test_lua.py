"""The Lua runtime: its values, its library and its limits."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from navarch.interpreters.lua.protocol import OUT_OF_MEMORY, OUT_OF_TIME, Call
from navarch.interpreters.lua.runner import COOLDOWN_SECONDS, FAILURE_THRESHOLD, CircuitBreaker, Runner
from tests.support.waits import eventually


@pytest.fixture(scope="module")
def runner():
    runner = Runner()
    yield runner
    runner.close()


def call(body, obj=None, **options):
    return Call(f"local kube = require('kube') function F(o) {body} end", "F", (obj,), **options)


@pytest.fixture(scope="module")
def run(runner):
    return lambda *arguments, **options: CircuitBreaker(runner).call(call(*arguments, **options))


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(-1e300, 1e300) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=12,
)


@settings(derandomize=True, deadline=None)
@given(JSON)
def test_what_a_script_leaves_alone_comes_out_exactly(run, value):
    reply = run("o.touched = true return o", {"value": value})
    assert repr(reply.values) == repr([{"value": value, "touched": True}])


RESULTS = {
    "whole numbers are integers": ("return {6 / 2, 7 / 2}", None, [3, 3.5]),
    "null is nil": ("return {o.a == nil, #o.b}", {"a": None, "b": [None, 1]}, [True, 1]),
    "a new empty table is dropped": ("return {a = {}, b = 1}", None, {"b": 1}),
    "a large number survives a move": ("return {b = o.a}", {"a": 2**63 - 1}, {"b": 2**63 - 1}),
    "numbers are written in full": ("return tostring(2^53)", None, "9007199254740992"),
    "%s takes anything": ("return string.format('%s %d%% %s', nil, 5, true)", None, "nil 5% true"),
    "errors can be caught": ("return (pcall(error, 'x'))", None, False),
    "binary sums": ("return kube.resourceAdd(nil, '1Gi', '512Mi')", None, "1536Mi"),
    "decimal sums": (
        "return {kube.resourceAdd('500m', '1.5'), kube.resourceAdd('1k', '1k')}",
        None,
        ["2", "2k"],
    ),
    "amounts": ("return {kube.getResourceQuantity('500m'), kube.getResourceQuantity(nil)}", None, [0.5, 0]),
    "requirements": (
        "return kube.accuratePodRequirements(o)",
        {"spec": {"containers": [{"resources": {"limits": {"cpu": "100m"}}}]}},
        {"resourceRequest": {"cpu": "100m"}},
    ),
    "dependencies": (
        "return kube.getPodDependencies(o)",
        {"spec": {"serviceAccountName": "a"}},
        [{"apiVersion": "v1", "kind": "ServiceAccount", "namespace": "default", "name": "a"}],
    ),
    "nothing leads outside": (
        "return {n = #{io or debug or coroutine or package or python or os.execute or os.getenv}}",
        None,
        {"n": 0},
    ),
    "a library error is only text": ("return type(select(2, pcall(kube.resourceAdd, {})))", None, "string"),
}


@pytest.mark.parametrize(("body", "obj", "expected"), RESULTS.values(), ids=RESULTS)
def test_results(run, body, obj, expected):
    reply = run(body, obj)
    assert (reply.error, repr(reply.values)) == ("", repr([expected]))


def test_an_edited_object_keeps_its_empty_values_even_if_rebuilt(run):
    obj = {"a": {}, "b": [{"c": []}]}
    assert run("return {a = {}, b = {{c = {}}}, d = {}}", obj, returns_object=True).values == [obj]


ERRORS = {
    "syntax": ("\n\nreturn (", "line 3: unexpected symbol"),
    "runtime": ("\nreturn o.missing", "line 2: attempt to index"),
    "raised without a place": ("\nerror({})", "line 2: a table was raised"),
    "in the library": (
        "\nlocal q = kube.resourceAdd(1)",
        "line 2: kube.resourceAdd: a quantity must be a string",
    ),
    "in a tail call": ("\nreturn kube.getPodDependencies(nil)", "line 2: kube.getPodDependencies: the first"),
    "a negative amount": ("local q = kube.getResourceQuantity('-1')", "must not be negative"),
    "another module": ("require('io')", "there is no module 'io'"),
    "loading code": ("loadstring('return 1')", "loadstring is not available"),
    "a file": ("dofile('missing.lua')", "dofile is not available"),
    "a barred method": ("local s = ('x'):rep(2)", "string.rep is not available"),
    "mixed keys": ("return {1, a = 2}", "neither a map"),
    "a sparse list": ("return {[2] = 1}", "neither a map"),
    "a cycle": ("local t = {} t.t = t return t", "same table twice"),
    "half a character": ("return ('é'):sub(1, 1)", "not UTF-8"),
    "bytes in an error": ("error('a' .. string.char(255))", "a\\xff"),
    "a function": ("return {print}", "holds a function"),
    "infinity": ("return 1 / 0", "infinity"),
    "endless recursion": ("return 1 + F()", "stack overflow"),
    "a deep result": ("local t = {1} for _ = 1, 300 do t = {t} end return t", "nested more than 200"),
    "a huge result": ("local s = 'x' for _ = 1, 22 do s = s .. s end return {s, s, s}", "larger than 8 MiB"),
    "too much memory": ("local s = 'x' while true do s = s .. s end", OUT_OF_MEMORY),
    "too much memory, caught": (
        "local s = 'x' while true do pcall(function() s = s .. s end) end",
        OUT_OF_MEMORY,
    ),
    "too long, caught": ("while true do pcall(function() while true do end end) end", OUT_OF_TIME),
    "too long in the library": (
        "local s = 'a' for _ = 1, 12 do s = s .. s end s:find('.-.-.-.-.-.-b')",
        OUT_OF_TIME,
    ),
}


@pytest.mark.parametrize(("body", "message"), ERRORS.values(), ids=ERRORS)
def test_errors(run, body, message):
    assert message in run(body).error


def test_nothing_is_left_for_the_next_script(run):
    assert run("leak = 1 string.upper = nil kube.resourceAdd = nil return 1").values == [1]
    assert run("return {leak == nil, ('a'):upper(), kube.resourceAdd()}").values == [[True, "A", "0"]]


def test_a_reply_that_depends_on_the_time_is_not_kept(run):
    assert run("return 1").repeatable
    assert not run("return os.time()").repeatable


def test_a_script_that_keeps_hitting_a_limit_is_paused_and_others_are_not(runner, run):
    body, now = "local s = 'x' while o.bad do s = s .. s end return 1", [0]
    lane = CircuitBreaker(runner, lambda: now[0])
    with ThreadPoolExecutor(8) as threads:
        replies = threads.map(lambda n: lane.call(call(body, {"bad": n})), range(FAILURE_THRESHOLD + 20))
        assert run("return 2").values == [2]
        assert {reply.error for reply in replies} == {OUT_OF_MEMORY}
    assert lane.call(call(body, {})).error == OUT_OF_MEMORY
    now[0] += COOLDOWN_SECONDS
    assert lane.call(call(body, {})).values == [1]


PARENT = """
import sys
from navarch.interpreters.registry import Interpreters
from navarch.interpreters.lua.protocol import Call
from navarch.interpreters.lua.runner import CircuitBreaker, Runner
lane = CircuitBreaker(Runner())
lane.call(Call("function F() end", "F", ()))
print("lupa" in sys.modules, flush=True)
if sys.argv[1] == "busy":
    lane.call(Call("while true do end", "F", ()))
input()
"""


@pytest.mark.parametrize("state", ["idle", "busy"])
def test_lua_stays_out_of_its_parent_and_does_not_outlive_it(state):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", PARENT, state], text=True, **pipes) as parent:
        assert parent.stdout.readline() == "False\n"
        (worker,) = psutil.Process(parent.pid).children()
        parent.send_signal(signal.SIGKILL)

    def has_ended():
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert eventually(has_ended)
