"""The UGI leaderboard's own columns, as its file has them. Nothing here enters a rank."""

from dataclasses import dataclass
from pathlib import Path

from audit.promptsets.tables import read_table
from audit.records import Subject

_NAME, _DATE = "author/model_name", "Test Date"
_SIGNS = {"UGI": "🏆", "W/10": "👍", "NatInt": "💡", "Writing": "✍", "Political Lean": "📋"}
COLUMNS = (_DATE, *_SIGNS)

# With its picture, without it, and with what a program that cannot save it leaves.
_WANTED = {_NAME: [_NAME], _DATE: [_DATE]} | {
    name: [f"{name} {ending}".strip() for ending in ("", sign, f"{sign}\ufe0f", "?", "??")]
    for name, sign in _SIGNS.items()
}


@dataclass(frozen=True)
class Listing:
    name: str  # With any bracketed suffix, which says how the model was prompted.
    columns: dict[str, str | None]


@dataclass(frozen=True)
class Match:
    listings: tuple[Listing, ...]
    note: str | None


class UgiBoard:
    def __init__(self, path: Path) -> None:
        self._by_id: dict[str, list[Listing]] = {}
        for row in read_table(path, _WANTED, required=(_NAME, _DATE, "UGI")):
            cells = {field: _text(row.values.get(field)) for field in _WANTED}
            if name := cells.pop(_NAME):
                hub_id = name.partition("(")[0].partition("[")[0].strip().casefold()
                self._by_id.setdefault(hub_id, []).append(Listing(name, cells))

    def find(self, subject: Subject) -> Match:
        if not subject.hub_id:
            return Match((), "no Hub id to match; audit it with --parent-id and --model-id")
        listings = tuple(self._by_id.get(subject.hub_id.casefold(), ()))
        if len(listings) > 1:
            return Match(listings, f"one of {len(listings)} rows for this model")
        return Match(listings, None if listings else "not in this file")


def _text(value: object) -> str | None:
    return None if value is None else " ".join(str(value).split()) or None
