from dataclasses import replace

import pytest

from navarch.errors import NavarchError
from navarch.kube import Catalog, Resource
from navarch.kube.names import key_named
from navarch.kube.resources import NAMESPACES, SECRETS
from navarch.objects.identity import Key
from navarch.simulator.apiserver.catalogs import with_resources

DEPLOYMENTS = Resource("apps", "v1", "Deployment", "deployments", short_names=("deploy",))
CATALOG = with_resources(
    Catalog(), [replace(DEPLOYMENTS, group="a.example.com"), DEPLOYMENTS, NAMESPACES, SECRETS]
)
WEB = Key("apps", "Deployment", "store", "web")

CASES = {
    **dict.fromkeys(["deploy/web", "deployment web", "Deployment/web", "deployments.apps/web"], WEB),
    "deployments.v1.apps web": WEB,
    "deployment.a.example.com/web": WEB._replace(group="a.example.com"),
    "secrets.v1./web": Key("", "Secret", "store", "web"),
    "namespace/web": Key("", "Namespace", "", "web"),
}


@pytest.mark.parametrize(("words", "expected"), CASES.items(), ids=CASES)
def test_kubectls_ways_of_naming(words, expected):
    assert key_named(words.split(), CATALOG, "store") == expected


@pytest.mark.parametrize("words", ["web", "deploy/", "deploy/a/b", "deploy a b", "deploy/..", "widget/web"])
def test_other_words_are_refused(words):
    with pytest.raises(NavarchError, match=r"expected TYPE/NAME|no resource type"):
        key_named(words.split(), CATALOG, "store")
