"""Interpreter webhooks, against a real TLS server: who is asked, what is sent, and how replies are read."""

import asyncio
import json
import runpy
import ssl
import threading
from base64 import b64encode
from contextlib import closing
from http.server import ThreadingHTTPServer
from types import SimpleNamespace

import msgspec
import pytest
from typer.testing import CliRunner

from navarch.admin.webhooks.endpoints import TimeoutBreaker, WebhookEndpoints
from navarch.api.delivery import Action, Report
from navarch.api.kinds.copies import CopyStatus
from navarch.api.model import load
from navarch.api.webhooks.calls import WebhookCall, refs_of
from navarch.api.webhooks.configuration import WebhookConfiguration
from navarch.cli.main import app
from navarch.errors import NavarchError
from navarch.hub.gateway.webhooks import serve_call
from navarch.interpreters.interpreter import InterpreterError, Share, run_interpreter
from navarch.interpreters.registry import Interpreters
from navarch.link.messages import InterpreterConfig, WebhookQuery
from navarch.link.webhooks import OlderAgent, WebhookRelay
from navarch.objects.identity import GroupKind, Key, clone
from navarch.simulator.apiserver.validation import validated
from tests.support.interpreter_webhooks import (
    ACCEPTED,
    EXAMPLE,
    REFUSED,
    RawReply,
    configuration,
    example_answer,
    farm,
    rule,
    self_signed,
    webhook,
    webhook_server,
)
from tests.support.interpreting import NOW, customization
from tests.support.manifests import (
    config_map,
    custom_resource_definition,
    deployment,
    propagation_policy,
    resource,
    secret,
)
from tests.support.planning import clusters, plan_offline
from tests.support.webhooks import patching

FARM = farm("n")
KIND = Key.of(FARM).group_kind


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with webhook_server(tmp_path_factory.mktemp("webhook")) as server:
        yield server


@pytest.fixture
def server(running):
    running.answer, running.requests, running.paths = example_answer, [], []
    running.is_answering.set()
    return running


def loaded(*manifests):
    return [load(WebhookConfiguration, manifest) for manifest in manifests]


def ask(hooks, *calls, obj=FARM, scripts=()):
    """The result of the last call, each of which is given the interpreter."""

    async def run():
        endpoints, configurations = WebhookEndpoints(), loaded(*hooks)
        endpoints.configure(configurations)
        with closing(Interpreters()) as interpreters:
            interpreters.set_customizations(scripts)
            interpreters.set_webhooks(refs_of(configurations))
            interpreters.webhooks.caller = endpoints.call
            interpreter = interpreters.get(Key.of(obj).group_kind)
            try:
                return [await run_interpreter(interpreter, lambda c=c: c(interpreter)) for c in calls][-1]
            finally:
                await endpoints.close()

    return asyncio.run(run())


def for_all(server, covered=None, config=None, **fields):
    return [configuration("c", webhook(server.client_config | (config or {}), covered or rule(), **fields))]


def health(interpreter):
    return interpreter.health(FARM)


def test_every_operation_has_karmadas_wire_format(server):
    live = FARM | {"spec": FARM["spec"] | {"licenseSeat": 7}, "status": {"busy": 6}}
    copies = [
        CopyStatus(cluster_name=name, applied=True, health="Healthy", status={"busy": 2}) for name in "ab"
    ]
    results = ask(
        for_all(server),
        lambda it: (
            it.workload(FARM).replicas,
            it.revise(clone(FARM), Share(2))["spec"]["workers"],
            [use.scope for use in it.dependencies(FARM)],
            it.retain(clone(FARM), live)["spec"]["licenseSeat"],
            it.reflect(live),
            it.health(live),
            it.aggregate(FARM, copies, per_cluster=False, now=NOW),
        ),
    )
    assert results == (6, 2, [Key("", "ConfigMap", "n", "scenes")], 7, {"busy": 6}, "Healthy", {"busy": 4})
    requests = {request.pop("operation"): request for request in server.requests}
    assert len({request.pop("uid") for request in requests.values()}) == len(server.requests) == 8
    kind = {"group": "example.com", "version": "v1", "kind": "RenderFarm"}
    usual = {"kind": kind, "name": "farm", "namespace": "n", "object": FARM, "replicas": 0}
    items = [
        {"clusterName": name, "applied": True, "health": "Healthy", "status": {"busy": 2}} for name in "ab"
    ]
    assert requests == {
        **dict.fromkeys(("InterpretComponent", "InterpretReplica", "InterpretDependency"), usual),
        **dict.fromkeys(("InterpretStatus", "InterpretHealth"), usual | {"object": live}),
        "ReviseReplica": usual | {"replicas": 2},
        "Retain": usual | {"observedObject": live},
        "AggregateStatus": usual | {"aggregatedStatus": items},
    }
    assert set(server.paths) == {"/hook?timeout=10s"}


def test_a_kind_with_components_is_neither_counted_nor_revised(server):
    server.answer = lambda _: {"components": [{"name": "head", "replicas": 2}]}
    workload, revised = ask(for_all(server), lambda it: (it.workload(FARM), it.revise(FARM, Share(0))))
    assert ([(part.name, part.replicas) for part in workload.components], revised) == ([("head", 2)], FARM)
    assert [request["operation"] for request in server.requests] == ["InterpretComponent"]


def test_a_webhook_that_names_components_must_answer_for_them(server):
    with pytest.raises(InterpreterError, match="InterpretComponent: it refused with code 400"):
        ask(for_all(server, rule(operations="InterpretComponent")), lambda it: it.workload(FARM))


def test_an_answer_is_cached_by_its_input_and_a_failure_is_not(server):
    answers = iter([{}, {"healthy": True}, {"healthy": False}])
    server.answer, other = lambda _: next(answers), farm("n", workers=1)

    def failing(interpreter):
        with pytest.raises(InterpreterError):
            health(interpreter)

    verdicts = ask(for_all(server), failing, health, lambda it: (health(it), it.health(other)))
    assert (verdicts, len(server.requests)) == (("Healthy", "Unhealthy"), 3)


def test_a_script_beats_a_webhook_and_the_first_name_beats_the_rest(server):
    at = [server.client_config | {"url": server.client_config["url"] + path} for path in ("/1", "/2", "/3")]
    hooks = [
        configuration("b", webhook(at[0], rule(), name="a.example")),
        configuration(
            "a", webhook(at[1], rule(), name="z.example"), webhook(at[2], rule(), name="y.example")
        ),
    ]
    script = customization("c", FARM, healthInterpretation="function InterpretHealth() return true end")
    assert ask(hooks, lambda it: (health(it), it.reflect(FARM)), scripts=[script]) == ("Healthy", {"busy": 0})
    assert server.paths == ["/hook/3?timeout=10s"]


COVERAGE = {
    "a custom kind, by wildcards": (rule(), "example.com", "RenderFarm", True),
    "a built-in kind, by wildcards": (rule(), "apps", "Deployment", False),
    "a built-in kind, by its group": (rule("apps"), "apps", "Deployment", True),
    "a built-in kind, by its name": (rule(kinds="Deployment"), "apps", "Deployment", True),
    "another group": (rule("apps"), "example.com", "RenderFarm", False),
    "a Secret, by wildcards": (rule(), "", "Secret", False),
    "a Secret, by its group": (rule(""), "", "Secret", False),
    "a Secret, by its name": (rule(kinds="Secret"), "", "Secret", False),
    "a Secret, by both": (rule("", "Secret"), "", "Secret", True),
    "a chart": (rule("apps.clusternet.io"), "apps.clusternet.io", "HelmChart", False),
    "an Envelope": (rule(), "navarch.io", "Envelope", False),
    "another version": (rule(versions="v2"), "example.com", "RenderFarm", False),
    "another operation": (rule(operations="InterpretHealth"), "example.com", "RenderFarm", False),
}


@pytest.mark.parametrize(("covered", "group", "kind", "is_asked"), COVERAGE.values(), ids=COVERAGE)
def test_what_a_rule_covers(covered, group, kind, is_asked):
    (ref,) = refs_of(loaded(configuration("c", webhook({"url": "https://a"}, covered))))
    group_kind = GroupKind(group, kind)
    for known in (ref, ref.for_agents(group_kind)):
        assert bool(known.rule_for("Retain", group_kind.api_version("v1"), kind)) is is_asked


def test_the_objects_of_a_release_are_interpreted_without_webhooks():
    interpreters = Interpreters()
    interpreters.set_webhooks(refs_of(loaded(configuration("c", webhook({"url": "https://a"}, rule())))))
    assert interpreters.without_webhooks(KIND).health(FARM) == "Healthy"
    with pytest.raises(InterpreterError, match="not asked"):
        interpreters.get(KIND).health(FARM)


def context(response, **fields):
    whole = {"apiVersion": "config.karmada.io/v1alpha1", "kind": "ResourceInterpreterContext"}
    return RawReply(body=json.dumps(whole | {"response": response} | fields).encode())


def revise(interpreter):
    return interpreter.revise(clone(FARM), Share(1))


def workload(interpreter):
    return interpreter.workload(FARM)


def dependencies(interpreter):
    return interpreter.dependencies(FARM)


def selecting(**selector):
    return {"dependencies": [{"apiVersion": "v1", "kind": "Secret", "labelSelector": selector}]}


DOUBLING = [{"op": "copy", "from": "/spec", "path": f"/spec/{number}"} for number in range(99)]
WRONG = {
    "a redirect": (RawReply(307, location="/elsewhere"), health, "307, and redirects are not followed"),
    "an HTTP error": (RawReply(500), health, "HTTP status 500"),
    "too much": (RawReply(body=b" " * (4 * 2**20 + 1)), health, "larger than 4 MiB"),
    "no JSON": (RawReply(body=b"<html>"), health, "not a ResourceInterpreterContext"),
    "no response": (context(None), health, "not a ResourceInterpreterContext with a response"),
    "another kind": (context({}, kind="AdmissionReview"), health, "not a ResourceInterpreterContext of"),
    "another uid": ({"uid": "other", "healthy": True}, health, "the request's uid"),
    "a refusal": (
        {"successful": False, "status": {"code": 422, "message": "no\nway"}},
        health,
        "422: no way",
    ),
    "a bare refusal": ({"successful": False}, health, "has no status"),
    "no verdict": ({}, health, "lacks healthy"),
    "a verdict as text": ({"healthy": "yes"}, health, r"Expected `bool.*\$.healthy"),
    "no status": ({}, lambda it: it.reflect(FARM), "lacks rawStatus"),
    "no count": ({}, workload, "lacks replicas"),
    "a negative count": ({"replicas": -1}, workload, "must be from 0"),
    "a nameless component": ({"components": [{"replicas": 1}]}, workload, "1 to 32 characters"),
    "a component twice": ({"components": [{"name": "a"}] * 2}, workload, "two components"),
    "a patch alone": ({"patch": patching()["patch"]}, revise, "both a patch and patchType"),
    "a patchType alone": ({"patchType": "JSONPatch"}, revise, "both a patch and patchType"),
    "a merge patch": (patching() | {"patch": b64encode(b"{}").decode()}, revise, "JSON array"),
    "a missing path": (patching({"op": "replace", "path": "/a/b", "value": 1}), revise, "operation 0"),
    "a new kind": (patching({"op": "add", "path": "/kind", "value": "Pod"}), revise, "kind or name"),
    "no object": (patching({"op": "replace", "path": "", "value": 1}), revise, "kind or name"),
    "a patch that explodes": (patching(*DOUBLING), revise, "copies more than 3 MiB"),
    "a nameless dependency": (
        {"dependencies": [{"apiVersion": "v1", "kind": "Pod"}]},
        dependencies,
        "a name",
    ),
    "a bad label key": (selecting(matchLabels={"a b": "c"}), dependencies, "not a label key"),
    "In without values": (selecting(matchExpressions=[{"key": "a", "operator": "In"}]), dependencies, "need"),
}


@pytest.mark.parametrize(("reply", "call", "words"), WRONG.values(), ids=WRONG)
def test_a_wrong_reply_is_an_error_that_names_the_webhook(server, reply, call, words):
    server.answer = lambda _: reply
    with pytest.raises(InterpreterError, match=rf"^webhook c/hook.example.com, \w+: .*{words}"):
        ask(for_all(server), call)
    assert set(server.paths) == {"/hook?timeout=10s"}


def test_a_refusal_about_a_secret_is_not_quoted(server):
    server.answer = lambda _: {"successful": False, "status": {"code": 400, "message": "hunter2"}}
    with pytest.raises(InterpreterError, match=r"code 400$"):
        ask(for_all(server, rule("", "Secret")), lambda it: it.health(secret("n")), obj=secret("n"))


def test_a_server_that_cannot_be_verified_is_sent_nothing(server, tmp_path):
    stranger = b64encode(self_signed(tmp_path, "localhost")[0].read_bytes()).decode()
    for config, words in (
        ({"caBundle": stranger}, "certificate cannot be verified"),
        ({"caBundle": ""}, "certificate cannot be verified"),
        ({"caBundle": "UEVN"}, "caBundle holds no PEM"),
        ({"url": f"https://127.0.0.1:{server.server_port}"}, "cannot be verified: IP address mismatch$"),
    ):
        with pytest.raises(InterpreterError, match=words):
            ask(for_all(server, config=config), health)
    assert not server.requests


def test_without_a_bundle_the_systems_roots_verify(server, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(server.certificate))
    assert ask(for_all(server, config={"caBundle": ""}), health) == "Unhealthy"


def test_a_slow_webhook_times_out(server):
    server.is_answering.clear()
    with pytest.raises(InterpreterError, match="does not answer within 1 s"):
        ask(for_all(server, timeoutSeconds=1), health)


def test_a_webhook_that_hangs_is_tried_by_one_call_at_a_time():
    async def run():
        now, made, release = [0], [], asyncio.Event()
        breaker = TimeoutBreaker(lambda: now[0])

        async def attempt(name, *, hangs=False, waits=False):
            async def call():
                made.append(name)
                if hangs:
                    raise TimeoutError
                return await release.wait() if waits else True

            try:
                return await breaker.run(Key("", "", "", name), call)
            except TimeoutError:
                return False

        for name in "aaaabc":  # One object alone does not open it.
            await attempt(name, hangs=True)
        assert not await attempt("a")
        now[0] = 6
        probe = asyncio.create_task(attempt("a", waits=True))
        await asyncio.sleep(0)
        assert not await attempt("d")
        release.set()
        assert [await probe, await attempt("b")] == [True, True]
        assert "".join(made) == "aaaabcab"

    asyncio.run(run())


def call_about(obj, operation="InterpretHealth", *, observed=None, **fields):
    arguments = msgspec.json.encode({"object": obj, "observedObject": observed})
    return WebhookCall(**{"webhook": "c/hook.example.com"} | fields, operation=operation, arguments=arguments)


NOT_RELAYED = {
    "an operation of the hub": (call_about(FARM, "InterpretReplica"), "only the hub"),
    "an unknown webhook": (call_about(FARM, webhook="c/other.example.com"), "no such webhook"),
    "another address": (call_about(FARM, target="abc"), "no such webhook"),
    "a kind outside the rules": (call_about(secret("n")), "no such webhook"),
    "two objects": (call_about(FARM, "Retain", observed=secret("n")), "one valid object"),
    "no object": (call_about({"kind": 1}), "one valid object"),
    "too much": (WebhookCall(webhook="", operation="Retain", arguments=bytes(33 * 2**20)), "too many"),
}


@pytest.mark.parametrize("name", NOT_RELAYED)
def test_the_hub_relays_only_a_syncers_calls_within_the_rules(server, name):
    async def run():
        endpoints, replies = WebhookEndpoints(), []
        endpoints.configure(loaded(*for_all(server)))
        async with asyncio.TaskGroup() as tasks:
            WebhookRelay(replies.append, endpoints.call).receive(WebhookQuery(7, NOT_RELAYED[name][0]), tasks)
        return replies

    (reply,) = asyncio.run(run())
    assert (reply.serial, server.requests) == (7, [])
    assert NOT_RELAYED[name][1] in reply.result.error


def config_for(operations):
    (ref,) = refs_of(loaded(configuration("c", webhook({"url": "https://a"}, rule(operations=operations)))))
    return InterpreterConfig(KIND, b"", (), (ref.for_agents(KIND),))


def test_an_older_agent_does_not_update_what_a_webhook_would_retain():
    config = OlderAgent(print).adapt(config_for("Retain"), ())
    with closing(Interpreters()) as interpreters:
        interpreters.set_customizations(config.customizations)
        with pytest.raises(InterpreterError, match=r"Retain: .*too old to ask a webhook; upgrade"):
            interpreters.get(KIND).retain(FARM, FARM)


def test_an_older_agents_guess_counts_only_while_no_webhook_has_the_operation():
    passed = []
    guess = Report(key=Key.of(FARM), action=Action.APPLY, digest="d", health="Healthy", finished=True)
    (older := OlderAgent(passed.append)).pass_on(guess)
    assert older.adapt(config_for("InterpretHealth"), passed[-1:]) == InterpreterConfig(KIND)
    assert (passed[-1].health, passed[-1].finished, "too old" in passed[-1].status_error) == (
        "Unknown",
        True,
        True,
    )
    older.adapt(InterpreterConfig(KIND), passed[-1:])
    assert passed[-1] == guess


def test_an_agent_reports_what_the_hubs_syncer_would_for_a_webhook_to_aggregate():
    interpreters, web = Interpreters(), deployment("n") | {"status": {"collisionCount": 1}}
    (ref,) = refs_of(
        loaded(configuration("c", webhook({"url": "https://a"}, rule("apps", "*", "AggregateStatus"))))
    )
    interpreters.set_webhooks([ref.for_agents(kind := Key.of(web).group_kind)])
    assert interpreters.get(kind).reflect(web)["collisionCount"] == 1


def test_the_gateway_bounds_the_calls_that_wait_and_one_namespace_gets_half():
    async def run():
        endpoints, release = WebhookEndpoints(), asyncio.Event()

        async def post(namespace):
            async def body():
                yield msgspec.json.encode(call_about(farm(namespace)))

            request = SimpleNamespace(
                method="POST", content_length=5 * 2**20, content=SimpleNamespace(iter_any=body)
            )
            response = await serve_call(request, endpoints, namespace, lambda _: release.wait())
            return "too many" in json.loads(response.body)["error"]

        posts = asyncio.gather(*map(post, "aabcd"))
        await asyncio.sleep(0)
        release.set()
        return await posts, endpoints.command_bytes

    assert asyncio.run(run()) == ([False, True, False, False, True], {})


def test_an_offline_plan_calls_nothing_and_says_so(server):
    settings = config_map("n")
    base = [*clusters("one"), *for_all(server, rule("", "ConfigMap")), settings, propagation_policy(settings)]
    plan = plan_offline(config_map("n", data={"a": "new"}), base=base)
    assert (plan.unanswered, plan.is_quiet, server.requests) == (["c/hook.example.com"], False, [])
    assert any("nothing is called offline" in warning for warning in plan.warnings)


TYPOS = {
    "a kind": (rule("apps", "Deploymnet"), "did you mean Deployment?"),
    "a group": (rule("bacth"), "did you mean batch?"),
    "a version": (rule("apps", "Deployment", versions="v2"), "only in apps/v1"),
    "a Secret by a wildcard": (rule(kinds="Secret"), "is not sent a Secret"),
}


@pytest.mark.parametrize(("covered", "words"), TYPOS.values(), ids=TYPOS)
def test_a_rule_that_covers_nothing_is_a_problem(covered, words):
    hook = webhook({"url": "https://a"}, rule(), rule("apps", "Deployment"), covered)
    (warning,) = plan_offline(*clusters("one"), configuration("c", hook)).warnings
    assert words in warning


def test_a_plan_warns_when_a_kind_loses_its_replica_count():
    counting = {"replicaResource": {"luaScript": "function GetReplicas(o) return o.spec.workers end"}}
    target = {"apiVersion": "example.com/v1", "kind": "RenderFarm"}
    spec = {"target": target, "customizations": counting}
    script = resource("config.karmada.io/v1alpha1", "ResourceInterpreterCustomization", "c", spec=spec)
    definition = custom_resource_definition("example.com", "RenderFarm")
    base = [*clusters("one"), definition, script, FARM, propagation_policy(FARM, weights={"one": 1})]
    assert "no longer counted or divided" in str(plan_offline(script, base=base, delete=True).warnings)


@pytest.mark.parametrize("name", ACCEPTED)
def test_accepted_without_a_hub(name):
    assert validated(ACCEPTED[name], None)["webhooks"][0]["timeoutSeconds"] in (10, 30)


@pytest.mark.parametrize(("manifest", "words"), REFUSED.values(), ids=REFUSED)
def test_refused_without_a_hub(manifest, words):
    with pytest.raises(NavarchError) as refusal:
        validated(manifest, None)
    assert words in str(refusal.value)


def test_the_example_works_with_navarch_interpret(tmp_path):
    certificate, key = self_signed(tmp_path, "localhost")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with ThreadingHTTPServer(("127.0.0.1", 0), runpy.run_path(str(EXAMPLE / "server.py"))["Handler"]) as http:
        http.socket = tls.wrap_socket(http.socket, server_side=True)
        threading.Thread(target=http.serve_forever, args=(0.02,), daemon=True).start()
        text = (EXAMPLE / "configuration.yaml").read_text().replace("9443", str(http.server_port))
        text = text.replace("CA_BUNDLE", b64encode(certificate.read_bytes()).decode())
        desired = str(EXAMPLE.parent / "interpreters" / "farm.yaml")
        revising = ["--operation", "ReviseReplica", "--desired-file", desired, "--desired-replica", "2"]
        revised, checked = (
            CliRunner().invoke(app, ["interpret", "-f", "-", *flags], input=text, catch_exceptions=False)
            for flags in (revising, ["--check"])
        )
        http.shutdown()
    assert "workers: 2" in revised.stdout
    assert (checked.exit_code, checked.stdout.count("NOT CALLED")) == (0, 7)
