"""Reviews the rules of a ResourceInterpreterWebhookConfiguration."""

from collections.abc import Iterator
from itertools import islice

from navarch.api.problems import PolicyProblem, ProblemReason
from navarch.api.webhooks.configuration import ANY, WebhookConfiguration, WebhookRule
from navarch.planner.status.problems.near_misses import suggestion
from navarch.planner.status.problems.review import MAX_PROBLEMS, HubFacts


def webhook_problems(configuration: WebhookConfiguration, hub: HubFacts) -> tuple[PolicyProblem, ...]:
    """Each name in a rule that covers nothing which the hub serves, or holds in Envelopes."""
    found = (
        PolicyProblem(
            reason=ProblemReason.UNKNOWN_KIND.value, field=f"webhooks[{at}].rules[{index}]", message=message
        )
        for at, webhook in enumerate(configuration.webhooks)
        for index, rule in enumerate(webhook.rule_list)
        for message in _faults(rule, hub)
    )
    return tuple(islice(found, MAX_PROBLEMS))


def _faults(rule: WebhookRule, hub: HubFacts) -> Iterator[str]:
    kinds = hub.kinds()
    groups = {kind.group for kind in kinds}
    if unknown := [group for group in rule.api_groups if group != ANY and group not in groups]:
        yield from (f"the hub serves no group {group}{suggestion(group, groups)}" for group in unknown)
        return
    names = {kind.kind for kind in kinds if ANY in rule.api_groups or kind.group in rule.api_groups}
    for name in rule.kinds:
        covered = [kind for kind in kinds if name in (ANY, kind.kind) and rule.covers_kind(kind)]
        versions = {facts.api_version for kind in covered for facts in kinds[kind]}
        if name != ANY and name not in names:
            yield f"the hub serves no kind {name} in the rule's groups{suggestion(name, names)}"
        elif name != ANY and not covered:
            yield f"a rule with a wildcard for its group is not sent a {name}"
        elif covered and not any(map(rule.covers_version, versions)):
            subject = "its kinds" if name == ANY else name
            yield f"the hub serves {subject} only in {', '.join(sorted(versions))}"
