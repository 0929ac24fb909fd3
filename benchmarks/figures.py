"""What a benchmark finds."""

from typing import NamedTuple

from navarch.errors import NavarchError


class Figure(NamedTuple):
    """One measured value, with its target."""

    name: str
    value: float
    target: float | None = None
    """The most that the value may be."""

    @property
    def missed(self) -> bool:
        return self.target is not None and self.value > self.target

    def __str__(self) -> str:
        verdict = "" if self.target is None else f"   {'MISSED' if self.missed else 'met'}: {self.target:.4g}"
        return f"{self.name:64}{self.value:10.2f}{verdict}"


def require(least: int, **options: int) -> None:
    for name, value in options.items():
        if value < least:
            raise NavarchError(f"--{name} must be at least {least}")
