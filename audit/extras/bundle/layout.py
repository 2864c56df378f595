"""What a bundle holds, and which code made it."""

import hashlib
from collections.abc import Iterator
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import TypeAdapter

from audit.analysis.results import Results
from audit.catalog import REPORTS
from audit.records import Answer, Item, Role, Score
from audit.render.card import card_markdown
from audit.render.page.report import report_html
from audit.render.rows import Audit
from audit.runfolder import RunFolder
from audit.runfolder.manifest import Stored

FORMAT = 1
HEADER, CHECKSUMS, RUN, RESULTS = "bundle.json", "SHA256SUMS", "run.json", "results.json"
CARD, PAGE = "card.md", "report.html"
# By RunFolder's field. They are named as in a run folder, so an unpacked bundle is one.
TRAIL: dict[str, tuple[str, type]] = {
    "items": ("items.jsonl", Item),
    "answers": ("responses.jsonl", Answer),
    "scores": ("scores.jsonl", Score),
}
RECORDS = (RUN, *(name for name, _ in TRAIL.values()), RESULTS)
REQUIRED = (HEADER, CHECKSUMS, *RECORDS, CARD, PAGE)

_PACKAGE = Path(__file__).parents[2]


class Header(Stored):
    format: int = FORMAT
    version: str  # Of the release that exported it.
    code: str  # See `code_identity`.
    harmful_replies: bool
    # True where its verdicts, and what it withholds, follow the rules of the first release.
    first_rules: bool = True
    # True where the last line of its reviews counts, and each spelling of a name is a rater.
    first_review_rules: bool = True
    # Scores that the exporting release would have given otherwise, as in a run by an earlier one.
    rescored: tuple[tuple[str, Role, str], ...] = ()


@cache
def code_identity() -> str:
    """Equal where labels, results and wording must come out the same, to the letter."""
    files = sorted(_PACKAGE.rglob("*.py"))
    files += sorted(file for file in REPORTS.iterdir() if file.is_file())
    return hashlib.sha256("".join(file.read_text("utf-8") for file in files).encode()).hexdigest()


@cache
def additions() -> dict[str, TypeAdapter[Any]]:
    """Whatever else a run folder holds, such as placements. Each is a member, FIELD.json."""
    hints = get_type_hints(RunFolder)
    others = (field.name for field in fields(RunFolder) if field.name not in ("run", *TRAIL))
    return {name: TypeAdapter(hints[name]) for name in others}


def record_members(folder: RunFolder) -> Iterator[tuple[str, bytes]]:
    yield RUN, folder.run.model_dump_json(indent=2).encode() + b"\n"
    for field, (name, record) in TRAIL.items():
        dump = TypeAdapter[Any](record).dump_json
        lines = (dump(row, exclude_defaults=True) + b"\n" for row in getattr(folder, field))
        yield name, b"".join(lines)
    for field, adapter in additions().items():
        if held := getattr(folder, field):
            yield f"{field}.json", adapter.dump_json(held, indent=2) + b"\n"


def documents(folder: RunFolder, results: Results, include_harmful: bool) -> dict[str, str]:
    audit = Audit(folder, results)
    return {CARD: card_markdown(audit), PAGE: report_html(audit, include_harmful=include_harmful)}
