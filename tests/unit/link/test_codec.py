import contextlib
import zlib

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from navarch.api.delivery import Action, DriftMode, Handling, Intent, Report
from navarch.link import codec, messages
from navarch.link.codec import FRAME_LIMIT, LinkError, UnsendableError, decode, encode, frame
from navarch.objects.identity import Key

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
numbers, texts, blobs = st.integers(0, 2**63 - 1), st.text(max_size=8), st.binary(max_size=32)
keys = st.builds(Key, texts, texts, texts, texts)
values = st.recursive(
    st.none() | st.booleans() | numbers | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)
handlings = st.builds(Handling, drift=st.sampled_from(DriftMode), member_fields=st.tuples(st.tuples(texts)))
intents = st.builds(Intent, key=keys, action=st.sampled_from(Action), manifest=blobs, handling=handlings)
reports = st.builds(Report, key=keys, action=st.sampled_from(Action), status=st.dictionaries(texts, values))
batches = st.lists(
    st.builds(messages.Want, numbers, intents, st.booleans())
    | st.builds(messages.Answer, numbers, reports)
    | st.builds(messages.Confirm, numbers, keys, blobs)
    | st.builds(messages.Holding, keys, blobs)
    | st.builds(messages.Data, numbers, blobs)
    | st.builds(messages.Listening),
    max_size=4,
)


def framed(packed):
    return bytes([codec.VERSION]) + zlib.compress(packed)


@seeded
@given(batches)
def test_a_batch_comes_back_as_it_was_sent_with_the_same_stamp(batch):
    received = decode(frame([encode(each) for each in batch]))
    assert received == batch
    assert messages.fingerprint(received) == messages.fingerprint(batch)


@seeded
@given(batches, st.data())
def test_a_frame_that_is_cut_short_is_refused(batch, data):
    whole = frame([encode(each) for each in batch])
    with pytest.raises(LinkError):
        decode(whole[: data.draw(st.integers(0, len(whole) - 1))])


@seeded
@given(batches, st.data())
def test_damage_yields_messages_or_a_link_error(batch, data):
    packed = bytearray(msgspec.msgpack.encode(batch))
    for _ in range(3):
        packed[data.draw(st.integers(0, len(packed) - 1))] = data.draw(st.integers(0, 255))
        with contextlib.suppress(LinkError):
            assert all(isinstance(each, messages.Message) for each in decode(framed(packed)))


ANSWER = b"\x91" + encode(
    messages.Answer(1, Report(key=Key("", "", "", ""), action=Action.HOLD, status={"a": 7}))
)
REFUSED = {
    "another version": (b"\x02" + frame([])[1:], "version 2"),
    "not deflated": (b"\x01hello", "cannot be read"),
    "bytes after the end": (frame([]) + b"x", "runs on"),
    "a small frame that inflates past the limit": (framed(bytes(FRAME_LIMIT + 1)), "larger than 8 MiB"),
    "an unknown message": (framed(msgspec.msgpack.encode([["Shrug"]])), "cannot be read"),
    "endless nesting": (framed(ANSWER[:-1] + b"\x91" * 100_000 + b"\x07"), "cannot be read"),
    "an extension type": (framed(ANSWER[:-1] + b"\xd4\x01\x00"), "cannot be read"),
    "a list that claims billions of items": (framed(b"\xdd\xff\xff\xff\xff"), "cannot be read"),
}


@pytest.mark.parametrize(("data", "words"), REFUSED.values(), ids=REFUSED)
def test_refused(data, words):
    with pytest.raises(LinkError, match=words):
        decode(data)


def test_a_message_too_large_for_a_frame_is_not_sent():
    with pytest.raises(UnsendableError, match="7 MiB"):
        encode(messages.Data(0, bytes(codec.MESSAGE_LIMIT)))


def test_no_message_shows_its_contents():
    assert repr(messages.Credentials(token="hush")) == "<Credentials>"
