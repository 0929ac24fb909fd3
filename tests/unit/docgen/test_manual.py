"""The generated pages are current and complete, and the manual's links lead somewhere."""

import ast
import re
import subprocess
import sys

import pytest
from markdown.extensions.toc import slugify

from docgen.constants import labels_page, undescribed_conditions, undescribed_keys
from docgen.metrics import undescribed_metrics
from docgen.pages import generate_pages
from docgen.source import CHECKOUT, source_modules


@pytest.fixture(scope="module")
def modules():
    return source_modules()


def test_the_generated_pages_are_current(modules):
    stale = [path.name for path, text in generate_pages(modules).items() if path.read_text("utf-8") != text]
    assert not stale, "run `make docs`"


@pytest.mark.parametrize("find", [undescribed_keys, undescribed_conditions, undescribed_metrics])
def test_every_name_in_the_code_is_described(modules, find):
    assert not find(modules), "each needs help, or a docstring that begins as 'Label on copies.' does"


MOVING = 'MOVING = "Moving"\n"Condition on a binding. True, with `Waiting`."\n'
SOURCES = {
    "a key with no docstring": (undescribed_keys, 'NEW = "navarch.io/new"', {"navarch.io/new"}),
    "a key with no place": (undescribed_keys, 'NEW = "navarch.io/new"\n"It is new."', {"navarch.io/new"}),
    "a prefix in an f-string": (undescribed_keys, 'f"a.karmada.io/{name}"', {"a.karmada.io/"}),
    "a described key": (undescribed_keys, 'NEW = "navarch.io/new"\n"Label on copies. It is new."', set()),
    "an API version": (undescribed_keys, '"navarch.io/v1alpha1"', set()),
    "a literal type": (undescribed_conditions, 'condition("New", True, "Why")', {"'New'"}),
    "a bare constant": (undescribed_conditions, 'Condition(type=NEW, status="True")', {"NEW"}),
    "a new reason": (undescribed_conditions, f'{MOVING}condition(MOVING, True, "New")', {"MOVING: New"}),
    "a listed reason": (undescribed_conditions, f'{MOVING}condition(MOVING, True, "Waiting")', set()),
    "a metric with no help": (undescribed_metrics, 'Gauge("navarch_new", "")', {"navarch_new"}),
    "a metric with help": (undescribed_metrics, 'Gauge("navarch_new", "New things.")', set()),
}


@pytest.mark.parametrize(("find", "source", "expected"), SOURCES.values(), ids=SOURCES)
def test_what_counts_as_undescribed(find, source, expected):
    assert find([ast.parse(source)]) == expected


def test_markup_in_a_description_cannot_break_its_table():
    module = ast.parse('KEY = "navarch.io/key"\n"""Label on copies.\n\nA | b, <c> or\n`*`."""')
    *_, heading, table = labels_page([module])
    assert heading == "## On copies"
    assert table.splitlines()[2:] == [r"| `navarch.io/key` | Label | A \| b, &lt;c> or `*`. |"]


def test_the_site_builds_with_no_broken_link_or_anchor(tmp_path):
    command = sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path
    result = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("name", ["README.md", "CHANGELOG.md"])
def test_links_from_outside_the_site_lead_somewhere(name):
    for path, anchor in re.findall(r"\]\(([^):#]+)#?([^):]*)\)", (CHECKOUT / name).read_text("utf-8")):
        assert (CHECKOUT / path).exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", (CHECKOUT / path).read_text("utf-8"), re.MULTILINE)
            assert anchor in [slugify(heading, "-") for heading in headings]
