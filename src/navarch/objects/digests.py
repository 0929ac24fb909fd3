"""Short, stable hashes of JSON."""

import hashlib

import msgspec


def digest(value: object, length: int = 20) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:length]
