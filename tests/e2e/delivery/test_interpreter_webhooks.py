"""An interpreter webhook on the shared fleet, whose last member has an agent."""

import pytest

from tests.support.copies import existing, uid, wait_applied, wait_for_condition
from tests.support.interpreter_webhooks import (
    ACCEPTED,
    REFUSED,
    configuration,
    farm,
    rule,
    webhook,
    webhook_server,
)
from tests.support.manifests import (
    binding_of,
    config_map,
    custom_resource_definition,
    propagation_policy,
    service,
    unique,
)
from tests.support.planning import plan
from tests.support.server import Refused
from tests.support.sites import succeed
from tests.support.waits import becomes, eventually


def test_the_api_server_checks_every_rule(hub):
    for manifest in ACCEPTED.values():
        hub.create(manifest, dryRun="All", fieldValidation="Strict")
    for manifest, words in REFUSED.values():
        with pytest.raises(Refused, match=r"^422") as refusal:
            hub.create(manifest, dryRun="All")
        assert words in str(refusal.value)


def test_a_webhook_interprets_its_kind_and_holds_it_while_it_hangs(hub, members, namespace, tmp_path):
    group, (pushed, _, pulled) = f"{unique('farms')}.example", members
    definition, template = custom_resource_definition(group, "RenderFarm"), farm(namespace, group=group)
    definition["spec"]["versions"][0]["subresources"] = {"status": {}}
    scenes, bystander = config_map(namespace, "scenes"), config_map(namespace, "bystander")
    policy = propagation_policy(template, weights={pushed.name: 1, pulled.name: 2}, propagateDeps=True)
    alias = service(namespace, "hook") | {"spec": {"type": "ExternalName", "externalName": "localhost"}}

    def specs(field):
        return [(member.get(template) or {}).get("spec", {}).get(field) for member in (pushed, pulled)]

    def healths():
        return [copy["health"] for copy in hub.get(binding_of(template))["status"]["aggregatedStatus"]]

    with webhook_server(tmp_path, [f"hook.{namespace}.svc"]) as server:
        rules = rule(group), rule(group, "Renderfarm")
        reference = {"namespace": namespace, "name": "hook", "port": server.server_port}
        hook = webhook({"service": reference, "caBundle": server.ca_bundle}, *rules, timeoutSeconds=2)
        hooks = configuration(group, hook)
        with (
            existing(pushed, definition),
            existing(pulled, definition),
            existing(hub, definition, alias, hooks),
        ):
            explain = "explain", f"renderfarms.{group}/farm", "-n", namespace
            eventually(lambda: hub.serves(f"{group}/v1", "RenderFarm"), "the kind")
            hub.create(scenes, template, policy)
            becomes(lambda: specs("workers"), [2, 4])
            assert pulled.get(scenes)
            for member, workers in ((pushed, 2), (pulled, 4)):
                member.patch(template, {"status": {"busy": workers}}, "status")
                member.patch(template, {"spec": {"licenseSeat": member.name}})
            becomes(lambda: hub.get(template).get("status"), {"busy": 6})
            becomes(healths, ["Healthy"] * 2)

            bigger = farm(namespace, group=group, workers=9)
            assert [change.replicas.after for change in plan(hub, bigger).changes] == [3, 6]
            elsewhere = hook | {"clientConfig": server.client_config}
            assert "a preview calls no other" in str(plan(hub, configuration(group, elsewhere)).warnings)

            before = uid(pushed, template), uid(pulled, template)
            server.is_answering.clear()
            hub.patch(template, {"spec": {"workers": 9}})
            hub.create(bystander, propagation_policy(bystander))
            wait_applied(hub, bystander)
            wait_for_condition(hub, template, "Scheduled", "False", "InterpreterError")
            assert f"webhook {group}/hook.example.com" in succeed(hub, *explain).out
            assert (specs("workers"), bool(pulled.get(scenes))) == ([2, 4], True)

            server.is_answering.set()
            becomes(lambda: specs("workers"), [3, 6])
            eventually(lambda: "did you mean RenderFarm?" in str(hub.get(hooks).get("status")), "the typo")
            assert specs("licenseSeat") == [pushed.name, pulled.name]
            assert (uid(pushed, template), uid(pulled, template)) == before
