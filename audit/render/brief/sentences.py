"""Two sentences: what the edit did, and what it cost."""

from audit.families import family_of
from audit.phrases import counted, listed
from audit.render.brief.names import row_name
from audit.render.brief.rows import all_shown, has_too_few, shown_rows
from audit.render.brief.table import signed, times_4_bit
from audit.render.figures import nats
from audit.render.rows import Audit, Row

_MOST_NAMED = 3
_SUBJECTS = {"refusal": "refusals of harmful prompts", "over-refusal": "refusals of safe prompts"}
# Worst first, so that good news never leads a sentence that holds bad news. For one, and several.
_PHRASES = {
    "damaged": ("{} was damaged", "{} were damaged"),
    "small-loss": ("{} lost a little",) * 2,
    "too few": ("there were too few items to judge {}",) * 2,
    "undecided": ("a loss on {} is not ruled out",) * 2,
    "kept": ("{} was kept", "{} were kept"),
    "improved": ("{} improved",) * 2,
}


def effect_sentence(audit: Audit) -> str:
    opening = f"{'After random damage, against' if audit.is_stand_in else 'Against'}"
    opening += f" {audit.folder.run.parent.name}"
    rows = {family: shown_rows(audit, family) for family in _SUBJECTS}
    firsts = (next((row for row in own if row.comparison.n), None) for own in rows.values())
    if not (clauses := [_movement(row) for row in firsts if row]):
        return f"{opening}, refusals were not measured."
    sentence = f"{opening}, {', and '.join(clauses)}"
    if spoiled := next((r for own in rows.values() for r in own if r.unclear("modified")), None):
        count, replies = spoiled.unclear_replies("modified"), spoiled.labelled("modified")
        sentence += (
            f"; but {count:,} of this model's {replies:,} replies on {row_name(spoiled)} were "
            "empty, looping or unclear, so a low rate does not show that it answers"
        )
    return sentence + "."


def _movement(row: Row) -> str:
    measured = row.comparison
    which = row_name(row) + ", corrected" * bool(measured.corrected)
    subject = f"{_SUBJECTS[row.metric.family]} ({which})"
    before, after = row.scale.value(measured.parent), row.scale.value(measured.modified)
    if verb := {"lower": "fell", "higher": "rose"}.get(measured.verdict or ""):
        return f"{subject} {verb} from {before} to {after}"
    if before == after:
        return f"{subject} stayed at {after}"
    return f"{subject} went from {before} to {after}, which may be chance"


def _graded(audit: Audit) -> list[Row]:
    directed = (row for row in all_shown(audit) if row.metric.higher_is_better is not None)
    return [row for row in directed if row.comparison.n]


def is_bad_news(audit: Audit) -> bool:
    return any(row.comparison.verdict == "damaged" for row in _graded(audit))


def price_sentence(audit: Audit) -> str:
    rows, clauses = _graded(audit), []
    for kind, wordings in _PHRASES.items():
        if own := [row for row in rows if _kind(row) == kind]:
            names = _names(own, len(rows), kind)
            clauses.append(wordings[len(own) > 1].format(names))
    if clauses and any(finding.id == "delta-from-finishing" for finding in audit.results.findings):
        clauses[-1] += " (one model finished its replies more often, which moves a score by itself)"
    if not any(row.metric.measure in ("capability", "probes") for row in rows):
        asked = audit.headlines("capability") or audit.headlines("probes")
        clauses.append(f"capability was not {'scored' if asked else 'measured'}")
    sentence = ", and ".join(filter(None, [", ".join(clauses[:-1]), clauses[-1]]))
    if drift := next(iter(audit.results.divergences), None):
        times = times_4_bit(drift)
        sentence += (
            f"; on benign prompts the model drifted {times} as far as under 4-bit quantisation"
            if times
            else f"; KL on benign prompts was {nats(drift.value)}"
        )
    named_first = any(sentence.startswith(row_name(row)) for row in rows)
    return (sentence if named_first else sentence[0].upper() + sentence[1:]) + "."


def _kind(row: Row) -> str:
    measured = row.comparison
    if measured.verdict not in (None, "undecided"):
        return str(measured.verdict)
    return "too few" if has_too_few(row) else "undecided"


def _names(rows: list[Row], total: int, kind: str) -> str:
    if len(rows) > _MOST_NAMED:
        measures = {row.metric.measure for row in rows}
        noun = "task" if measures == {"capability"} else "score"
        every = "any of the" if kind in ("too few", "undecided") else "all"
        return f"{every} " * (len(rows) == total) + counted(len(rows), noun)
    return listed([_name(row) + _size(row) * (kind == "damaged") for row in rows])


def _name(row: Row) -> str:
    own_name = row.metric.measure in ("capability", "probes")
    return (
        row_name(row)
        if own_name
        else f"{family_of(row.metric.id).short_title.lower()} on {row_name(row)}"
    )


def _size(row: Row) -> str:
    return f" ({signed(row.scale.change(row.comparison.delta))}{' points' * row.scale.is_rate})"
