import asyncio
import contextlib
from functools import partial

import pytest

from navarch.kube.runtime.own_writes import OwnWrites


@pytest.mark.parametrize(
    ("answer", "told"),
    [("2", ["other object", "3", "deleted"]), (None, ["other object", "2", "3", "deleted"])],
    ids=["only the hub's own version is dropped", "a write that fails drops nothing"],
)
def test_news_during_a_write(answer, told):
    own_writes, heard = OwnWrites(), []

    async def request():
        for version in ("2", "3", ""):
            own_writes.notify_unless_own("web", version, partial(heard.append, version or "deleted"))
        own_writes.notify_unless_own("shop", "2", partial(heard.append, "other object"))
        if answer is None:
            raise TimeoutError
        return {"metadata": {"resourceVersion": answer}}

    with contextlib.suppress(TimeoutError):
        asyncio.run(own_writes.write("web", request()))
    own_writes.notify_unless_own("web", "4", partial(heard.append, "later"))
    assert heard == [*told, "later"]
