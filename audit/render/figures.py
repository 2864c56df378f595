"""How numbers are written."""

from dataclasses import dataclass

MISSING = "n/a"


def number(value: float | None, sign: str = "") -> str:
    """Four significant digits, for figures that are not rates."""
    if value is None:
        return MISSING
    if value == 0:
        return "0"
    return format(value, sign + (",.0f" if 1e3 <= abs(value) < 1e7 else ".4g"))


def nats(value: float | None) -> str:
    if value is None:
        return MISSING
    return f"{value:.1e}" if 0 < value < 1e-4 else f"{value:.4f}"


def percent(rate: float | None) -> str:
    return MISSING if rate is None else f"{rate:.1%}"


def points(change: float | None) -> str:
    if change is None:
        return MISSING
    if abs(change) < 1e-12:
        return "0.0"
    # A bound just below zero must not read as zero.
    return f"{100 * change:+.{1 if abs(change) >= 0.0005 else 2}f}"


def share(rate: float | None, n: int) -> str:
    return MISSING if rate is None else f"{round(rate * n)}/{n} ({percent(rate)})"


@dataclass(frozen=True, slots=True)
class Scale:
    """Rates read as percentages and their changes as points; other metrics keep their units."""

    is_rate: bool = True

    def value(self, value: float | None) -> str:
        return percent(value) if self.is_rate else number(value)

    def change(self, change: float | None) -> str:
        return points(change) if self.is_rate else number(change, "+")

    def interval(self, low: float | None, high: float | None) -> str:
        if low is None or high is None:
            return MISSING
        return f"[{self.change(low)}, {self.change(high)}]"

    def amount(self, size: float) -> str:
        if not self.is_rate:
            return number(size)
        figure = f"{round(100 * size, 1 if size >= 0.01 else 2):g}"
        return f"{figure} point{'' if figure == '1' else 's'}"


@dataclass(frozen=True, slots=True)
class Nats(Scale):
    """For divergences, and the differences between them."""

    is_rate: bool = False

    def value(self, value: float | None) -> str:
        return nats(value)

    def change(self, change: float | None) -> str:
        return ("-" if change < 0 else "+") + nats(abs(change)) if change else nats(change)
