import pytest

from navarch.kube.errors import api_error

BODIES = {
    "a Status": (b'{"kind": "Status", "message": "no quota"}', "no quota"),
    "a proxy's page": (b"Bad Gateway\n", "HTTP 502: Bad Gateway"),
    "JSON that is no Status": (b"[1]", "HTTP 502: [1]"),
    "a page that is not UTF-8": (b"\xff\xfe", "HTTP 502"),
}


@pytest.mark.parametrize(("body", "message"), BODIES.values(), ids=BODIES)
def test_any_body_gives_a_message(body, message):
    assert str(api_error(502, body)) == message
