"""Real Helm pulls from an HTTP repository and an OCI registry on loopback."""

import asyncio
import base64
import gzip
import json
import os
import tarfile

import pytest

from navarch.errors import NavarchError
from navarch.helm.program import run_helm
from navarch.helm.repositories import MAX_ARCHIVE_BYTES, Repository, checked_version, pull_chart
from navarch.hub.controllers.charts.credentials import repository_for
from tests.support.helm_charts import chart_archive
from tests.support.manifests import resource
from tests.support.repositories import LOGIN, http_repository, oci_registry, put_helm_on_path

VERSIONS = "1.0.0", "1.10.0", "1.9.0", "2.0.0+build.1", "3.0.0-rc.1"


@pytest.fixture(autouse=True)
def _helm(monkeypatch):
    put_helm_on_path(monkeypatch)


@pytest.fixture(scope="module", params=["http", "oci"])
def private(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    is_http = request.param == "http"
    with (
        http_repository(*VERSIONS, private_in=folder)
        if is_http
        else oci_registry(folder, *VERSIONS, private=True)
    ) as server:
        yield server


def pull(url, version="1.0.0", chart="paint", **access):
    return asyncio.run(pull_chart(Repository(url=url, **access), chart, version))


@pytest.mark.parametrize(("asked", "found"), [("1.0.0", "1.0.0"), ("^1.0", "1.10.0"), ("", "2.0.0+build.1")])
def test_a_version_a_range_and_the_latest(private, asked, found):
    assert pull(private.url, asked, ca=private.ca.encode(), **LOGIN) == (chart_archive(found), found)


def test_tls_is_verified(private):
    with pytest.raises(NavarchError, match="certificate signed by unknown authority"):
        pull(private.url, **LOGIN)


def test_a_wrong_password_is_named_and_not_quoted(private):
    with pytest.raises(NavarchError, match="401") as refusal:
        pull(private.url, ca=private.ca.encode(), username="reader", password="wrong-guess")
    assert "wrong-guess" not in str(refusal.value)


@pytest.mark.parametrize(("chart", "version"), [("paint", "9.9.9"), ("pain", "1.0.0")])
def test_what_is_missing_is_named(private, chart, version):
    with pytest.raises(NavarchError, match=f"{chart}.*{version}.*not found") as refusal:
        pull(private.url, version, chart, ca=private.ca.encode(), **LOGIN)
    assert "helm repo update" not in str(refusal.value)


@pytest.mark.parametrize("asked", ["9.9.9", "^9"])
def test_a_version_that_does_not_exist_is_told_with_those_that_do(private, asked):
    with pytest.raises(NavarchError) as refusal:
        pull(private.url, asked, ca=private.ca.encode(), **LOGIN)
    assert str(refusal.value).rpartition("; ")[2] == (
        "the registry's latest version is 2.0.0+build.1"
        if private.url.startswith("oci://")
        else "the repository has 3.0.0-rc.1, 2.0.0+build.1, 1.10.0, 1.9.0, 1.0.0"
    )


def test_a_registry_without_tls_is_used_only_on_request(tmp_path):
    with oci_registry(tmp_path, "1.0.0") as registry:
        assert pull(registry.url, plain_http=True).version == "1.0.0"
        with pytest.raises(NavarchError, match="HTTP response to HTTPS client"):
            pull(registry.url)


def test_an_outage_and_an_archive_that_is_too_large():
    with http_repository() as repository:
        repository.archives["1.0.0"] = os.urandom(MAX_ARCHIVE_BYTES + 1)
        with pytest.raises(NavarchError, match="larger than 8 MiB"):
            pull(repository.url)
        repository.is_down = True
        with pytest.raises(NavarchError, match=r"^failed to fetch \S+/index.yaml : 503"):
            pull(repository.url)


def test_an_archive_that_helm_packaged(tmp_path):
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: paint, version: 1.10.0}")
    asyncio.run(run_helm("package", str(tmp_path), "-d", str(tmp_path), seconds=60))
    assert checked_version((tmp_path / "paint-1.10.0.tgz").read_bytes()) == "1.10.0"


def _announcing(size):
    entry = tarfile.TarInfo("paint/big")
    entry.size = size
    return gzip.compress(entry.tobuf())


BAD_ARCHIVES = {
    "not a chart's archive": b"<html>Sign in</html>",
    "unpacks to more than 64 MiB": _announcing(2**40),
    "library chart": chart_archive(files={"Chart.yaml": "{name: paint, version: 1.0.0, type: library}"}),
    "no Chart.yaml with a version": chart_archive(files={"Chart.yaml": "name: paint"}),
    "not valid YAML": chart_archive(files={"Chart.yaml": "name: ["}),
}


@pytest.mark.parametrize(("words", "archive"), BAD_ARCHIVES.items(), ids=BAD_ARCHIVES)
def test_bad_archives(words, archive):
    with pytest.raises(NavarchError, match=words):
        checked_version(archive)


def _encoded(text):
    return base64.b64encode(text.encode()).decode()


def _access(data, url="oci://registry.example:5000/charts"):
    secret = resource(
        "v1", "Secret", "pull", "apps", data={key: _encoded(text) for key, text in data.items()}
    )
    return repository_for(url, secret, plain_http=False)


def _docker(**auths):
    return {".dockerconfigjson": json.dumps({"auths": auths})}


LOGINS = {
    "two keys": {"username": "me", "password": "a:b\n"},
    "Docker's fields": _docker(**{"registry.example:5000": {"username": "me", "password": "a:b"}}),
    "Docker's auth, among others": _docker(
        **{
            "other.example": {"auth": _encoded("x:y")},
            "https://registry.example:5000/v2/": {"auth": _encoded("me:a:b")},
        }
    ),
}
BAD_SECRETS = {
    "none of the keys": {"token": "hunter2"},
    "both username and password": {"password": "hunter2"},
    "both tls.crt and tls.key": {"tls.key": "hunter2"},
    "no login for registry.example:5000": _docker(**{"other.example": {"password": "hunter2"}}),
    "cannot be read": {".dockerconfigjson": "hunter2"},
}


@pytest.mark.parametrize("data", LOGINS.values(), ids=LOGINS)
def test_logins(data):
    found = _access(data)
    assert (found.username, found.password) == ("me", "a:b")
    assert "a:b" not in repr(found)


@pytest.mark.parametrize(("words", "data"), BAD_SECRETS.items(), ids=BAD_SECRETS)
def test_bad_pull_secrets(words, data):
    with pytest.raises(NavarchError, match=words) as refusal:
        _access(data)
    assert "hunter2" not in str(refusal.value)
