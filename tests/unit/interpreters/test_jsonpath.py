import json
import subprocess

import pytest

from navarch.errors import NavarchError
from navarch.interpreters.jsonpath import JsonPathTemplate
from tests.support.fleets import binaries

POD = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {"name": "web", "labels": {"app.kubernetes.io/name": "shop"}},
    "spec": {
        "hostNetwork": True,
        "containers": [
            {"name": "main", "image": "shop:1", "ports": [{"containerPort": 80}, {"containerPort": 443}]},
            {"name": "proxy", "image": "envoy", "args": ["a b", "c"]},
        ],
    },
}
TEMPLATES = {
    "text and a field": "pod {.metadata.name}!",
    "the root": "{$.kind}{@.kind}",
    "a missing key": "{.status.phase}",
    "a key with dots": r"{.metadata.labels.app\.kubernetes\.io/name}",
    "a quoted key": r"{.metadata.labels['app\.kubernetes\.io/name']}",
    "a quoted path": "{['metadata.name']}",
    "every item": "{.spec.containers[*].image}",
    "every value": "{.metadata.labels.*}",
    "indexes": "{.spec.containers[0].name} {.spec.containers[-1].name}",
    "slices": "{.spec.containers[1:].name} {.spec.containers[0:2:2].name}",
    "unions": "{.spec.containers[1,0].name} {.spec.containers[0]['name','image']}",
    "descent": "{..containerPort}",
    "a filter": '{.spec.containers[?(@.name=="proxy")].image}',
    "a negative filter": "{.spec.containers[?(@.name != 'proxy')].image}",
    "a filter by number": "{.spec.containers[0].ports[?(@.containerPort>=100)].containerPort}",
    "a filter by presence": "{.spec.containers[?(@.args)].name}",
    "values that are no text": "{.spec.hostNetwork} {.spec.containers[1]}",
    "ranges": r'{range .spec.containers[*]}{.name} {range .ports[*]}{.containerPort},{end}{"\n"}{end}',
    "a brace in a string": '{"}"}',
}


@pytest.mark.parametrize("template", TEMPLATES.values(), ids=TEMPLATES)
def test_a_template_gives_what_kubectl_gives(template, tmp_path):
    (nowhere := tmp_path / "kubeconfig").touch()
    command = [binaries() / "kubectl", "--kubeconfig", nowhere, "annotate", "--local", "-f", "-", "a=b"]
    kubectl = subprocess.run(
        [*command, f"--output=jsonpath={template}"],
        input=json.dumps(POD),
        capture_output=True,
        text=True,
        check=True,
    )
    assert JsonPathTemplate(template).render(POD) == kubectl.stdout


MISTAKES = {
    "{.metadata.name": "unclosed brace",
    "{metadata}": "cannot read the JSONPath 'metadata'",
    "{.spec.containers[a]}": r"subscript \[a\]",
    "{.spec.containers[2]}": "out of bounds",
    "{.spec.containers[?(@.name>1)]}": "different types",
    "{end}": "no {range}",
}


@pytest.mark.parametrize(("template", "saying"), MISTAKES.items(), ids=MISTAKES)
def test_a_mistake_is_named(template, saying):
    with pytest.raises(NavarchError, match=saying):
        JsonPathTemplate(template).render(POD)
