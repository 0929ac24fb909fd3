import pytest

from navarch.cli.output import table

TABLES = {
    "headings count towards a column's width": ([["a", "b"]], ["NAME", "AGE"], ["NAME   AGE", "a      b"]),
    "an empty last cell leaves no spaces": ([["a", ""], ["bb", "c"]], [], ["a", "bb   c"]),
    "a wide character takes two columns": ([["東", "x"], ["abc", "y"]], [], ["東    x", "abc   y"]),
    "a control code is escaped": ([[("\x1b[2J", "red"), "x"]], [], ["\\x1b[2J   x"]),
    "markup is text": ([["[bold]a"]], [], ["[bold]a"]),
    "a short row": ([["a"], ["bb", "c"]], [], ["a", "bb   c"]),
    "no rows": ([], [], []),
}


@pytest.mark.parametrize(("rows", "headings", "expected"), TABLES.values(), ids=TABLES)
def test_table(rows, headings, expected):
    assert [text.plain for text in table(rows, headings)] == expected
