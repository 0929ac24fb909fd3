"""Marks each template with the propagation policy that holds it."""

from collections.abc import Callable

import structlog

from navarch.dialects.karmada import PolicyMatch
from navarch.dialects.late_marks import as_marked, may_mark_late
from navarch.errors import PendingError
from navarch.hub.cache.templates import Templates
from navarch.kube import ApiError, ConflictError, NotFoundError
from navarch.objects.identity import Key, Obj

log = structlog.get_logger()


class TemplateMarker:
    """Writes a template's marks before it is rendered or, in a bulk delivery, before its first status."""

    def __init__(self, templates: Templates, is_bulk: Callable[[], bool]) -> None:
        self._templates, self._is_bulk = templates, is_bulk
        self._late: dict[Key, Obj] = {}
        """The patches that wait. A new leader finds them again, since the templates lack their marks."""

    async def mark(self, key: Key, template: Obj, policy_match: PolicyMatch, *, is_only_claim: bool) -> Obj:
        """Returns the template to decide on.

        Marks wait only if every copy will carry them, since that tells such a copy from a restore's.
        """
        self._late.pop(key, None)
        if (patch := policy_match.template_patch(template)) is None:
            return template
        if is_only_claim and may_mark_late(template, policy_match) and self._is_bulk():
            self._late[key] = patch
            return as_marked(template, patch)
        return await self._write(key, template, patch) or template

    async def write_late_marks(self, key: Key) -> bool:
        """Returns False if the template is not as it was rendered, and so must be decided again."""
        patch, template = self._late.get(key), self._templates.get(key)
        if patch is None or template is None:
            return True
        try:
            written = await self._write(key, template, patch)
        except PendingError:
            return False
        if self._late.get(key) is patch:
            del self._late[key]
        return written is not None

    def forget(self, key: Key) -> None:
        self._late.pop(key, None)

    async def _write(self, key: Key, template: Obj, patch: Obj) -> Obj | None:
        try:
            return await self._templates.patch(template, patch)
        except (ConflictError, NotFoundError):
            raise PendingError("the template has changed") from None
        except ApiError as error:
            if error.code >= 500:
                raise
            # The binding has the claim too, so a template that cannot take the marks is still delivered.
            log.warning("cannot mark a template", template=str(key), reason=error.reason)
            return None
