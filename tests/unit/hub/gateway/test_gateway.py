from pathlib import Path

import pytest
import yaml

from navarch.errors import NavarchError
from navarch.kube import Connection
from navarch.kube.config.kubeconfig import hub_user
from navarch.kube.runtime.address import LOOPBACK, Address, advertised, listen

ADDRESSES = {
    "hub.example.com": Address("hub.example.com"),
    "0.0.0.0:8443": Address("0.0.0.0", 8443),
    "[::1]:443": Address("::1", 443),
    "[127.0.0.1]:443": Address("127.0.0.1", 443),
}


@pytest.mark.parametrize(("text", "expected"), ADDRESSES.items())
def test_addresses(text, expected):
    assert Address.parse(text, "--flag") == expected


@pytest.mark.parametrize("text", ["", ":80", "a:b", "a:65536", "https://a", "a b"])
def test_broken_addresses_are_refused(text):
    with pytest.raises(NavarchError, match="--flag must be HOST or HOST:PORT"):
        Address.parse(text, "--flag")


ADVERTISED = {
    "loopback": (Address("127.0.0.1", 1), None, Address("localhost", 1)),
    "an interface": (Address("10.0.0.1", 1), None, Address("10.0.0.1", 1)),
    "a name": (Address("0.0.0.0", 1), Address("hub"), Address("hub", 1)),
    "a name and a port": (Address("0.0.0.0", 1), Address("hub", 2), Address("hub", 2)),
}


@pytest.mark.parametrize(("bound", "wanted", "expected"), ADVERTISED.values(), ids=ADVERTISED)
def test_what_is_advertised(bound, wanted, expected):
    assert advertised(bound, wanted) == expected


def test_a_port_that_was_asked_for_is_never_replaced():
    with listen(LOOPBACK, 0) as taken, pytest.raises(NavarchError, match="cannot listen"):
        listen(Address(*taken.getsockname()), 0)


USERS = {
    "a token": ({"token": "t"}, {"token": "loaded"}),
    "a token file": ({"tokenFile": "token"}, {"tokenFile": "/FOLDER/token"}),
    "a plugin on the path": ({"exec": {"command": "login"}}, {"exec": {"command": "login"}}),
    "a plugin beside the file": ({"exec": {"command": "./login"}}, {"exec": {"command": "/FOLDER/login"}}),
}


@pytest.mark.parametrize(("user", "expected"), USERS.values(), ids=USERS)
def test_a_printed_user_works_from_any_folder(tmp_path, monkeypatch, user, expected):
    contexts = [{"name": "hub", "context": {"user": "me"}}]
    users = [{"name": "other", "user": {"tokenFile": "other"}}, {"name": "me", "user": user}]
    monkeypatch.chdir(tmp_path)
    Path("config").write_text(yaml.dump({"current-context": "hub", "contexts": contexts, "users": users}))
    printed = hub_user(Connection(server="https://hub", token="loaded"), Path("config"), None)
    assert str(printed).replace(str(tmp_path), "/FOLDER") == str(expected)
