"""Prints shared Services for `navarch status` and `explain`."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from navarch.api.services.sharing import ConsumerStatus, ProviderStatus
from navarch.cli.output import Part, line, table
from navarch.objects.text import count, name_some
from navarch.views.services import ServiceRow

SERVICE_HEADINGS = "SERVICE VIA PROVIDERS CONSUMERS PROBLEMS"


def service_cells(row: ServiceRow) -> list[Part]:
    """Each cluster has its ready endpoints: those that it gives, or those that it can call."""
    givers = sorted(row.providers, key=lambda provider: not provider.ready)
    providers = [f"{found.cluster}={'?' if found.ready is None else found.ready}" for found in givers]
    consumers = [
        f"{found.cluster}={'?' if found.ready is None else found.ready + found.local}"
        for found in row.consumers
    ]
    shares = (name_some(names, 3) or "-" for names in (providers, consumers))
    return [f"{row.namespace}/{row.name}", row.via, *shares, ("; ".join(row.problems), "red")]


def sharing_lines(rows: Sequence[ServiceRow]) -> Iterator[Text]:
    for row in rows:
        yield from (line(), line((f"Shared by {row.via}", "bold")))
        providers = [["  provider", found.cluster, _provided(found)] for found in row.providers]
        consumers = [["  consumer", found.cluster, _consumed(found)] for found in row.consumers]
        yield from table([*providers, *consumers])


def _provided(provider: ProviderStatus) -> Part:
    counts = (
        "" if provider.total is None else f"{provider.ready} of {count(provider.total, 'endpoint')} ready"
    )
    return "; ".join(filter(None, (counts, provider.message))), "red" if provider.message else ""


def _consumed(consumer: ConsumerStatus) -> Part:
    if consumer.why_none:
        return f"no endpoints: {consumer.why_none}", "red"
    counts = "" if consumer.ready is None else count(consumer.ready, "ready endpoint")
    own = f"{consumer.local} of its own besides" if consumer.local else ""
    return "; ".join(filter(None, (counts, own, consumer.message))), "red" if consumer.message else ""
