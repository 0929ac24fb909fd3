"""The page's own behaviour, over a small generated board: addresses, history, widths and outages."""

import re

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from navarch.api.services.sharing import ConsumerState, ConsumerStatus, ProviderState, ProviderStatus
from navarch.views.findings import row_of
from navarch.views.liveness import HubStatus, Liveness
from navarch.views.services import ServiceRow, Sharing
from navarch.views.watches import Freshness
from navarch.web.board import Board, HubSource
from navarch.web.server import listening
from navarch.web.views import status_of
from tests.support.dashboards import Background, binding

CLUSTERS = {"east": {}, "north": {}, "west": {}}
CRASHING = {"health": "Unhealthy", "causes": [{"reason": "CrashLoopBackOff", "pods": 2}]}
LONG_NAMESPACE = "payments-and-billing-production-europe-west-reconciliation-team"
CURRENT = HubSource(server="generated", freshness=Freshness(loading=False, hub=HubStatus(Liveness.RUNNING)))
WAITING = {"state": "Waiting", "clusters": ["west"]}
BINDINGS = [
    *(binding(f"app-{number}", CLUSTERS) for number in range(60)),
    binding("ledger", CLUSTERS | {"west": CRASHING}, namespace=LONG_NAMESPACE),
    binding(
        "gated",
        CLUSTERS,
        spec={"rollout": {"serial": 2, "phase": "AwaitingApproval", "target": "2", "wave": 1}},
        rollout={
            "policy": "careful",
            "phase": "AwaitingApproval",
            "revision": "2",
            "waves": [{"state": "Done"}, WAITING, WAITING],
        },
    ),
]


class Served:
    def __init__(self, background):
        self._background, self._board = background, Board(CURRENT)
        self._bindings = {f"{found.metadata.namespace}/{found.metadata.name}": found for found in BINDINGS}
        for name, found in self._bindings.items():
            self._board.put("rows", name, row_of(found, self._board.number))
        self.link = background.enter(listening(self._board, {"status": self._status}, 0))

    def describe(self, **changes):
        source = replace(CURRENT, freshness=replace(CURRENT.freshness, **changes))
        self._background.call(self._board.describe, source)

    def share(self, sharing):
        self._background.call(self._board.share, sharing)

    async def _status(self, name, _):
        return status_of(self._bindings[name])


@pytest.fixture
def served(page):
    with Background() as background:
        found = Served(background)
        page.set_viewport_size({"width": 1280, "height": 800})
        page.goto(found.link)
        expect(connection(page)).to_have_text("Live")
        yield found


def connection(page):
    return page.get_by_role("status", name="Connection")


def header(page, name):
    return page.get_by_role("rowheader", name=name)


def is_whole(locator):
    return locator.evaluate(
        "element => element.clientWidth > 0 && element.scrollWidth <= element.clientWidth"
    )


def test_a_wrong_link_in_another_tab_does_not_lock_this_one(page, served):
    other = page.context.new_page()
    with other.expect_response("**/api/board"):
        other.goto(served.link + "wrong")
    assert page.reload().status == 200
    expect(connection(page)).to_have_text("Live")


@pytest.mark.usefixtures("served")
@pytest.mark.parametrize("width", [390, 1280])
def test_a_failing_row_shows_its_name_kind_and_status_at_any_width(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    row = header(page, "ledger")
    expect(page.locator(".sheet.cramped")).to_have_count(int(width == 390))
    for part in (row.get_by_text("ledger", exact=True), row.locator(".kind"), row.locator(".verdict")):
        expect(part).to_be_in_viewport(ratio=0.99)
    assert is_whole(row.get_by_text("ledger", exact=True))
    assert is_whole(page.locator("html"))


@pytest.mark.usefixtures("served")
def test_a_phone_shows_the_whole_legend(page):
    page.set_viewport_size({"width": 390, "height": 800})
    for entry in page.get_by_role("list", name="Legend").get_by_role("listitem").all():
        expect(entry).to_be_in_viewport(ratio=1)


@pytest.mark.usefixtures("served")
def test_the_wave_that_awaits_approval_stands_out(page):
    header(page, "gated").click()
    waves = page.get_by_role("list", name="Waves").locator(".verdict")
    expect(waves).to_have_text(["Done", "Needs approval", "Waiting"])


@pytest.mark.usefixtures("served")
def test_escape_in_the_filter_and_back_both_close_the_panel(page):
    panel, search = page.get_by_role("complementary"), page.get_by_role("searchbox")
    header(page, "gated").click()
    search.fill("gate")
    search.press("Escape")
    expect(panel).to_be_hidden()
    expect(search).to_have_value("gate")

    page.set_viewport_size({"width": 390, "height": 800})
    header(page, "gated").click()
    expect(page.get_by_role("grid")).to_be_hidden()
    page.go_back()
    expect(page.get_by_role("grid")).to_be_focused()
    expect(search).to_have_value("gate")


@pytest.mark.usefixtures("served")
def test_after_a_reload_the_cursor_is_on_the_open_object(page):
    page.get_by_role("grid").press("Control+End")
    page.keyboard.press("Enter")
    page.reload()
    expect(page.get_by_role("complementary", name="app-59")).to_be_visible()
    expect(page.locator(".cursor")).to_contain_text("app-59")
    expect(page.locator(".cursor")).to_be_in_viewport(ratio=0.9)


OUTAGES = {
    "No hub": ({"hub": HubStatus(Liveness.DOWN, "no hub is running")}, "No hub is running"),
    "Held": ({"hub": HubStatus(Liveness.HELD, "the hub is in restore mode")}, "navarch restore plan"),
    "Stale": ({"lost": "connection refused"}, "The connection to the hub is lost: connection refused"),
}


def test_an_outage_is_named_with_an_age_that_outlasts_a_reload(page, served):
    for word, (changes, text) in OUTAGES.items():
        served.describe(age_seconds=630, **changes)
        expect(connection(page)).to_have_text(word)
        page.reload()
        expect(page.get_by_role("alert")).to_contain_text(text)
        expect(page.locator("#age")).to_have_text(re.compile("as of .*, 10 min ago"))
        expect(page).to_have_title(f"Navarch: {word.lower()}")
    served.describe()
    expect(page.locator("#outage")).to_be_hidden()


def test_shared_services_have_a_table_while_there_are_some(page, served):
    section = page.get_by_role("region", name="Shared Services")
    row = ServiceRow(
        namespace="shop",
        name="web",
        via="ClusterSet eu",
        providers=(ProviderStatus(cluster="east", state=ProviderState.PUBLISHING, ready=2, total=3),),
        consumers=(
            ConsumerStatus(cluster="north", state=ConsumerState.CURRENT, ready=2, local=1),
            ConsumerStatus(cluster="west", state=ConsumerState.UNREACHABLE),
        ),
        problems=["consumer west: <b>gone</b>"],
    )
    served.share(Sharing(rows=(row,)))
    cells = ["ClusterSet eu", "east (2)", "north (3), west (?)", *row.problems]
    expect(section.get_by_role("cell")).to_have_text(cells)
    served.share(Sharing())
    expect(section).to_be_hidden()
