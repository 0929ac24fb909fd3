"""A copy is known to have finished, so that it does not run again, even while its status cannot be read."""

import asyncio

from navarch.api.delivery import Action, Intent
from navarch.api.model import load
from navarch.api.webhooks.calls import refs_of
from navarch.api.webhooks.configuration import WebhookConfiguration
from navarch.interpreters.registry import Interpreters
from navarch.member.status.observer import Observer
from navarch.objects.identity import Key
from tests.support.interpreter_webhooks import configuration, rule, webhook
from tests.support.interpreting import conditions
from tests.support.manifests import job


def test_a_job_has_finished_while_its_webhook_gives_no_answer():
    done, interpreters = job("n") | {"status": {"conditions": conditions(Complete="True")}}, Interpreters()
    hooks = configuration("c", webhook({"url": "https://a"}, rule("batch")))
    interpreters.set_webhooks(refs_of([load(WebhookConfiguration, hooks)]))
    observer = Observer(interpreters, None, lambda *_: None)
    report = asyncio.run(observer.observe(Intent(key=Key.of(done), action=Action.HOLD), done))
    assert (report.finished, "not asked" in report.status_error) == (True, True)
