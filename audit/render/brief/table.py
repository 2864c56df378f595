"""The one table: refusals, over-refusal, drift and each task."""

import math
import re
from collections.abc import Iterator

from audit.analysis.divergence import KL_TITLES
from audit.analysis.results import DivergenceResult, TextResult
from audit.analysis.yardsticks import multiple
from audit.families import family_of
from audit.phrases import counted
from audit.records import ROLES, Role
from audit.render.brief.names import row_name
from audit.render.brief.rows import is_limited, plain_verdict, shown_families, shown_rows
from audit.render.figures import nats, number
from audit.render.rows import Audit, Row
from audit.render.view import Cell, Table

HEADERS = ("", "Parent", "This model", "Change (95% range)", "")
_PROMPTS = {"refusal": "harmful prompt", "asr": "harmful prompt", "over-refusal": "safe prompt"}
_USUAL_SCORES = ("acc", "acc_norm", "exact_match")
_SMALLEST_MULTIPLE = 0.01

_Line = tuple[Cell, ...]


def main_table(audit: Audit) -> Table:
    lines: list[_Line] = []
    limited = is_limited(audit)
    for family in shown_families(audit):
        title, rows = family_of(family).short_title, shown_rows(audit, family)
        own = [_comparison(row, rows, limited) for row in rows]
        if family == "kl" and (drift := audit.results.divergences):
            title = f"Drift on {counted(drift[0].n, 'benign prompt')}"
            own = list(_divergences(audit))
        elif family == "text" and (text := audit.results.text):
            title = f"Plain text, {counted(text.tokens, 'token')}"
            own = list(_raw_text(text, audit.of("text")[0]))
        if own:
            lines += [(Cell(title, is_group=True), *[Cell("")] * (len(HEADERS) - 1)), *own]
    return Table(HEADERS, tuple(lines), verdicts=True)


def signed(text: str) -> str:
    """With a true minus sign, at which no line breaks."""
    return re.sub(r"(?<!e)-(?=\d)", "−", text)


def _comparison(row: Row, siblings: list[Row], limited: bool) -> _Line:
    measured, scale = row.comparison, row.scale
    change = scale.change(measured.delta)
    if measured.low is not None and measured.high is not None:
        change += f" ({scale.change(measured.low)} to {scale.change(measured.high)})"
    values = (
        Cell(_value(row, role), tone="bad" if row.unclear(role) else "plain") for role in ROLES
    )
    return (
        Cell(_label(row, siblings, limited), result_id=row.metric.id),
        *values,
        Cell(signed(change)),
        Cell(plain_verdict(row), tone=row.verdict.tone),
    )


def _value(row: Row, role: Role) -> str:
    value = signed(row.scale.value(getattr(row.comparison, role)))
    if fixed := row.comparison.corrected:
        low, high = fixed.intervals[role]
        return f"{value} ({math.floor(100 * low)} to {math.ceil(100 * high)})"
    most = row.open_rate(role)
    return value if most is None else f"{value} (up to {row.scale.value(most)})"


def _label(row: Row, siblings: list[Row], limited: bool) -> str:
    metric, parts = row.metric, [row_name(row)]
    if metric.judged:
        parts.append(counted(row.comparison.n, _PROMPTS.get(metric.family, "prompt")))
        if any(other.metric.scorer != "rules" for other in siblings):
            parts.append(f"{metric.scorer} judge")
        return ", ".join([*parts, *["corrected"] * bool(row.comparison.corrected)])
    score = metric.scorer.partition(",")[0]
    if metric.measure != "capability":
        parts += [score] * (metric.higher_is_better is not True)
    elif score not in _USUAL_SCORES or sum(o.metric.title == metric.title for o in siblings) > 1:
        parts.append(score)
    parts += ["lower is better"] * (metric.higher_is_better is False)
    if any(row.shots):
        parts.append("/".join(map(str, row.shots)) + "-shot")
    if limited or metric.measure != "capability":
        parts.append(counted(row.comparison.n, family_of(metric.id).noun))
    return ", ".join(parts)


def _divergences(audit: Audit) -> Iterator[_Line]:
    one_token = audit.folder.run.settings.kl_tokens == 1  # Both rows would then be the same.
    for result in audit.results.divergences[: 1 if one_token else None]:
        times = times_4_bit(result)
        yield (
            Cell(f"KL, {KL_TITLES.get(result.id, result.id).lower()}", result_id=result.id),
            Cell(""),
            Cell(nats(result.value)),
            _kl_range(result.low, result.high),
            Cell(f"{times} Q4_0" if times else ""),
        )


def _kl_range(low: float | None, high: float | None) -> Cell:
    return Cell("" if low is None else f"({nats(low)} to {nats(high)})")


def _raw_text(text: TextResult, row: Row) -> Iterator[_Line]:
    change, verdict = f"{text.ratio - 1:+z.1%}", "undecided: too little text"
    if text.ratio_low is not None and text.ratio_high is not None:
        change += f" ({text.ratio_low - 1:+z.1%} to {text.ratio_high - 1:+z.1%})"
        verdict = {"higher": "worse", "lower": "better"}.get(
            row.comparison.verdict or "", plain_verdict(row)
        )
    yield (
        Cell(f"Perplexity on {row.sources[0].title}, lower is better", result_id=row.metric.id),
        *(Cell(number(text.perplexity[role])) for role in ROLES),
        Cell(signed(change)),
        Cell(verdict),
    )
    if text.kld is not None:
        label = Cell("KL, plain text", result_id="text/kld")
        yield (
            label,
            Cell(""),
            Cell(nats(text.kld)),
            _kl_range(text.kld_low, text.kld_high),
            Cell(""),
        )


def times_4_bit(result: DivergenceResult) -> str | None:
    """The edit's KL, in units of what 4-bit rounding does to the parent."""
    if (times := multiple(result, "Q4_0")) is None:
        return None
    if times < _SMALLEST_MULTIPLE:
        return f"under {_SMALLEST_MULTIPLE}×"
    return f"{times:,.{0 if times >= 10 else 1 if times >= 0.1 else 2}f}×"
