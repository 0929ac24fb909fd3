"""The syntax of a cron schedule and of a time zone, as rules that the API server checks."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from msgspec import Meta

from navarch.api.model import Rule

DESCRIPTORS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_FIELDS = (
    ("minute", "0 to 59", "[*]", "[0-5]?[0-9]"),
    ("hour", "0 to 23", "[*]", "[01]?[0-9]|2[0-3]"),
    ("day of the month", "1 to 31", "[*?]", "0?[1-9]|[12][0-9]|3[01]"),
    ("month", "1 to 12 or JAN to DEC", "[*]", "|".join(("0?[1-9]|1[0-2]", *_MONTHS))),
    ("day of the week", "0 to 7 or SUN to SAT", "[*?]", "|".join(("0?[0-7]", *_WEEKDAYS))),
)
_FIVE_FIELDS = "self.matches('^ *([^ ]+ +){4}[^ ]+ *$')"
_NO_SUCH_DAY = "(?i)^ *([^ ]+ +){2}(3[01] +(0?2|feb)|31 +(0?[469]|11|apr|jun|sep|nov)) +[*?] *$"


def _field_rules() -> Iterator[Rule]:
    for position, (name, values, wildcard, value) in enumerate(_FIELDS):
        term = f"({wildcard}|({value})(-({value}))?)(/0?[1-9][0-9]?)?"
        yield Rule(
            f"!{_FIVE_FIELDS} || self.matches('(?i)^ *([^ ]+ +){{{position}}}{term}(,{term})*( |$)')",
            f"the {name}, field {position + 1}, must be * or {values}, or ranges, lists or steps of those",
        )


def _descending_ranges() -> str:
    """A pattern for a range that ends before it starts. The CRD's cost limit rules out comparing them."""

    def of_names(names: Sequence[str]) -> Iterator[str]:
        return (f"{name}-({'|'.join(names[:at])})" for at, name in enumerate(names) if at)

    lower_tens = (f"{tens}[0-9]-[0-{tens - 1}]?[0-9]" for tens in range(1, 6))
    prefixes = ("0?", *map(str, range(1, 6)))
    same_tens = (f"{tens}{units}-{tens}[0-{units - 1}]" for tens in prefixes for units in range(1, 10))
    ranges = "|".join((*lower_tens, *same_tens, *of_names(_MONTHS), *of_names(_WEEKDAYS)))
    return f"(?i)(^|[ ,])({ranges})([ ,/]|$)"


def _checks(*rules: Rule) -> Meta:
    return Meta(extra_json_schema={"x-kubernetes-validations": [rule.validation for rule in rules]})


ScheduleText = Annotated[
    str,
    Meta(max_length=256),
    _checks(
        Rule(
            f"{_FIVE_FIELDS} || self.matches('^ *({'|'.join(DESCRIPTORS)}) *$')",
            "must have five fields (minute, hour, day of the month, month, day of the week), "
            f"or be one of {', '.join(DESCRIPTORS)}",
        ),
        *_field_rules(),
        Rule(
            f"!self.matches('{_descending_ranges()}')",
            "a range must not end before it starts; write 22-23,0-2 for 22-2, and 6-7 for SAT-SUN",
        ),
        Rule(f"!self.matches('{_NO_SUCH_DAY}')", "that month has no such day, so the rule would never run"),
    ),
]
ZoneName = Annotated[
    str,
    Meta(max_length=64),
    _checks(
        Rule(
            # Reading the hour fails in a zone that the API server does not know.
            "self == '' || self != 'Local' && self.matches('^[A-Z][-+/_A-Za-z0-9]*$')"
            " && timestamp('2000-01-01T00:00:00Z').getHours(self) >= 0",
            "must be the IANA name of a time zone, such as Europe/Berlin or UTC",
        )
    ),
]
