"""Reviews a policy of any dialect."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

from navarch.api.fields import MAX_ENTRIES
from navarch.api.kinds.clusternet import Localization
from navarch.api.kinds.kubestellar import BindingPolicy
from navarch.api.kinds.propagation import PRIORITY_CLASS, Failover, PropagationPolicy
from navarch.api.kinds.rollouts import RolloutPolicy
from navarch.api.problems import PolicyProblem, ProblemReason
from navarch.dialects.claims import CLUSTER_NAME
from navarch.errors import NavarchError
from navarch.interpreters.jsonpath import JsonPathTemplate
from navarch.objects.identity import NAMESPACE, Key, labels_of
from navarch.planner.status.problems.clauses import review_clauses
from navarch.planner.status.problems.clusters import cluster_selectors, named_clusters
from navarch.planner.status.problems.near_misses import label_suggestion, suggestion
from navarch.planner.status.problems.review import HubFacts, Policy, Review, TooManyTestsError
from navarch.planner.status.problems.selectors import review_selectors

_UNCHECKED = "its selectors take too many tests to check them all; use fewer, or select by name"
_STARTS_INSIDE = (
    "a jsonPath starts inside the status, so leave out .status, or for a field of that name write $.status"
)


def find_problems(policy: Policy, hub: HubFacts) -> tuple[PolicyProblem, ...]:
    """The policy's gravest problems. Those of a namespaced one name no object of another namespace."""
    review = Review(hub)
    _review_clusters(review, policy)
    if isinstance(policy, PropagationPolicy):
        _review_priority(review, policy)
        _review_state_rules(review, policy)
    try:
        _review_cluster_labels(review, policy)
        if isinstance(policy, BindingPolicy):
            review_clauses(review, policy)
        else:
            review_selectors(review, policy)
    except TooManyTestsError:
        review.add(ProblemReason.UNCHECKED, "spec", lambda: _UNCHECKED)
    return review.problems()


def _review_clusters(review: Review, policy: Policy) -> None:
    clusters, names = review.hub.clusters(), list(named_clusters(policy))
    if isinstance(policy, Localization):
        for _, namespace in review.hub.within(Key(*NAMESPACE, "", policy.metadata.namespace)):
            if name := labels_of(namespace).get(CLUSTER_NAME):
                names.append(("metadata.namespace", name))
            else:
                message = f"it applies nowhere: its namespace has no label {CLUSTER_NAME}"
                review.add(ProblemReason.UNKNOWN_CLUSTER, "metadata.namespace", partial(str, message))
    first_fields: dict[str, str] = {}
    for path, name in names:
        if name not in clusters:
            first_fields.setdefault(name, path)
    for name, path in first_fields.items():
        review.add(ProblemReason.UNKNOWN_CLUSTER, path, partial(_no_cluster, name, review.hub))


def _review_priority(review: Review, policy: PropagationPolicy) -> None:
    if policy.spec.schedule_priority and review.hub.is_known(PRIORITY_CLASS):
        name = policy.spec.schedule_priority.priority_class_name
        if not review.find(Key(*PRIORITY_CLASS, "", name)):
            field = "spec.schedulePriority.priorityClassName"
            review.add(
                ProblemReason.UNKNOWN_PRIORITY_CLASS, field, partial(no_priority_class, name, review.hub)
            )


def no_priority_class(name: str, hub: HubFacts) -> str:
    names = (key.name for key, _ in hub.within(Key(*PRIORITY_CLASS, "", "")))
    effect = "so a template that is not placed yet waits for it"
    return f"the hub has no PriorityClass {name}, {effect}{suggestion(name, names)}"


def _review_state_rules(review: Review, policy: PropagationPolicy) -> None:
    for field, fault in path_faults(policy):
        review.add(ProblemReason.INVALID_JSON_PATH, field, partial(str, fault))


def path_faults(policy: PropagationPolicy) -> Iterator[tuple[str, str]]:
    """What is wrong with the paths of its statePreservation, each after the path of its field."""
    failover = policy.spec.failover or Failover()
    for name, setting in (("application", failover.application), ("cluster", failover.cluster)):
        rules = setting.state_preservation.entries if setting and setting.state_preservation else ()
        for at, rule in enumerate(rules):
            field = f"spec.failover.{name}.statePreservation.rules[{at}].jsonPath"
            try:
                JsonPathTemplate(rule.json_path)
            except NavarchError as error:
                yield field, f"{rule.alias_label_name}: {error}"
            if "{.status." in rule.json_path:
                yield field, f"{rule.alias_label_name}: {_STARTS_INSIDE}"


def _review_cluster_labels(review: Review, policy: Policy) -> None:
    """Reports a selector that matches no cluster and has a near miss. Any other may await a new cluster.

    An empty wave is always reported, since it lets a change skip the clusters that were to try it first.
    """
    effect = ", so the wave is skipped" if isinstance(policy, RolloutPolicy) else ""
    labels = [candidate.labels for candidate in review.hub.clusters().values()]
    for path, selector in islice(cluster_selectors(policy), MAX_ENTRIES):
        if not any(map(selector.matches, labels)):
            review.spend(len(labels))
            if rest := effect + label_suggestion(selector, labels):
                review.add(ProblemReason.NO_MATCH, path, partial(str, f"no cluster has these labels{rest}"))


def _no_cluster(name: str, hub: HubFacts) -> str:
    return f"{name} is not a cluster{suggestion(name, hub.clusters())}"
