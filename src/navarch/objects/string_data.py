"""A Secret's write-only `stringData`."""

import base64

from navarch.errors import NavarchError
from navarch.objects.identity import Obj


def fold_string_data(secret: Obj) -> Obj:
    """Return the Secret with its `stringData` merged into `data`, as an API server stores it.

    Server-side apply records no owner for a key that came by `stringData`, and so never removes it.
    """
    if "stringData" not in secret:
        return secret
    texts, data = secret["stringData"] or {}, secret.get("data") or {}
    if not isinstance(texts, dict) or not isinstance(data, dict):
        raise NavarchError("a Secret's data and stringData must be maps")
    encoded = {}
    for key, text in texts.items():
        if not isinstance(text, str | None):
            raise NavarchError(f"the value of {key!r} in stringData must be a string")
        encoded[key] = base64.b64encode((text or "").encode()).decode()
    rest = {field: value for field, value in secret.items() if field != "stringData"}
    return rest | {"data": data | encoded} if encoded else rest
