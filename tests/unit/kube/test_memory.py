"""Two versions of an object share what is the same, and nothing else."""

import json

from navarch.kube.runtime.memory import share_unchanged


def version(status, value=1):
    obj = {"metadata": {"labels": {"a": "b"}, "resourceVersion": status}, "spec": [value], "status": status}
    return json.loads(json.dumps(obj))


def test_unchanged_parts_are_shared():
    old, new = version("old"), version("new")
    share_unchanged(old, new)
    assert (old, new) == (version("old"), version("new"))
    assert new["spec"] is old["spec"]
    assert new["metadata"]["labels"] is old["metadata"]["labels"]


def test_an_edit_that_python_takes_for_equal_is_kept():
    share_unchanged(version("old", 1), new := version("new", True))
    assert new["spec"][0] is True
