"""A list decodes to the same items, however its bytes are cut up."""

import json

import pytest

from navarch.kube import lists

PLAIN = [{"metadata": {"name": str(n)}, "data": "x" * n} for n in range(60)]
CASES = {
    "plain items": PLAIN,
    "text that looks like a boundary": [item | {"data": '},{"metadata":{}}],"items":['} for item in PLAIN],
    "nested objects that begin as items do": [item | {"claims": PLAIN[:2], "items": [1]} for item in PLAIN],
}


def decode(document, chunk_size):
    data, decoder = json.dumps(document, separators=(",", ":")).encode(), lists.ListDecoder()
    early = [it for at in range(0, len(data), chunk_size) for it in decoder.feed(data[at : at + chunk_size])]
    return early, decoder.finish()


@pytest.mark.parametrize("chunk_size", [1, 37, 500])
@pytest.mark.parametrize("items", CASES.values(), ids=CASES)
@pytest.mark.parametrize("order", [("metadata", "items"), ("items", "metadata")], ids=["built-in", "custom"])
def test_most_items_come_before_the_end(items, order, chunk_size, monkeypatch):
    monkeypatch.setattr(lists, "_PIECE_BYTES", 100)
    fields = {"metadata": {"resourceVersion": "7"}, "items": items}
    early, rest = decode({"apiVersion": "v1"} | {name: fields[name] for name in order}, chunk_size)
    assert early + rest["items"] == items
    assert len(early) > 50
    assert rest["metadata"] == {"resourceVersion": "7"}


@pytest.mark.parametrize("items", [[], None, PLAIN[:1]])
def test_a_list_with_no_boundary_is_decoded_at_its_end(items, monkeypatch):
    monkeypatch.setattr(lists, "_PIECE_BYTES", 1)
    document = {"items": items, "metadata": {"continue": ""}}
    assert decode(document, 1) == ([], document)
