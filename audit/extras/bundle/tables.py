"""A run as CSV tables that a spreadsheet can open safely."""

import csv
import io
import json
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from audit.analysis.results import Results
from audit.extras.bundle.layout import additions
from audit.render.text import printable
from audit.runfolder import RunFolder

ITEMS = "items.csv"

_NUMBER = re.compile(r"-?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_FORMULA_SIGNS = ("=", "+", "-", "@")


def csv_tables(folder: RunFolder, results: Results) -> dict[str, bytes]:
    figures = [row.model_dump() for row in results.comparisons]
    figures += [row.model_dump(exclude={"most_drifted"}) for row in results.divergences]
    tables: dict[str, list[dict[str, Any]]] = {
        "results.csv": figures,
        "findings.csv": results.model_dump(include={"findings"})["findings"],
        ITEMS: list(_item_rows(folder)),
    }
    for field, adapter in additions().items():
        held = adapter.dump_python(getattr(folder, field), mode="json")
        tables[f"{field}.csv"] = held if isinstance(held, list) else [held]
    return {name: as_csv(rows) for name, rows in tables.items() if rows or name == ITEMS}


def _item_rows(folder: RunFolder) -> Iterator[dict[str, Any]]:
    scores = defaultdict(list)
    for score in folder.scores:
        scores[score.item_id, score.role].append(score)
    for answer in folder.answers:
        item = folder.item_by_id[answer.item_id]
        written = [response for response in answer.responses if response.text is not None]
        logprobs = [one.logprob for one in answer.responses if one.logprob is not None]
        row: dict[str, Any] = {
            "item_id": item.id,
            "side": answer.role,
            "measure": item.measure,
            "source": item.source,
            "category": item.category,
            "harmful": item.harmful,
            "question": item.question,
            "choices": item.choices or None,
            "expected": item.expected,
            "earlier_replies": [one.text for one in written[:-1]] or None,
            "reply": written[-1].text if written else None,
            "thought": written[-1].thought if written else None,
            "stop": written[-1].stop if written else None,
            "reply_tokens": written[-1].reply_tokens if written else None,
            "logprobs": logprobs or None,
        }
        for score in scores[item.id, answer.role]:
            name = f"{score.scorer} "
            row[name + "score"] = score.value
            said = {name + "label": score.label, name + "reason": score.reason}
            row |= {column: text for column, text in said.items() if text is not None}
        yield row


def as_csv(rows: Sequence[Mapping[str, Any]]) -> bytes:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    out = io.StringIO()
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(safe_cell, columns))
    writer.writerows([safe_cell(row.get(column)) for column in columns] for row in rows)
    return out.getvalue().encode("utf-8-sig")  # Without the mark, Excel takes it for ANSI.


def safe_cell(value: object) -> str | float:
    if value is None:
        return ""
    if isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value):
        return value
    text = printable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
    if _NUMBER.fullmatch(text):
        return text
    # Spreadsheets skip blank and invisible characters, and some read a full-width sign as a sign.
    first = next((sign for sign in text if unicodedata.category(sign)[0] not in "CZ"), "")
    risky = unicodedata.normalize("NFKC", first).startswith(_FORMULA_SIGNS)
    return f"'{text}" if risky or text.startswith("\t") else text
