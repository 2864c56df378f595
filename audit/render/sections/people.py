"""What raters made of the replies, in `audit review`. A card is public, so it names no rater."""

from collections.abc import Iterator

from audit.analysis.people.preference import LEAST_ITEMS
from audit.analysis.people.results import (
    AdjudicatedRate,
    Preference,
    RaterAgreement,
    RatingGap,
    ReviewResults,
    Strength,
)
from audit.families import family_of
from audit.phrases import counted
from audit.render.figures import MISSING, percent
from audit.render.rows import Audit, Row
from audit.render.view import Block, Cell, Paragraph, Section, Table

_AGREED_ON = {
    "check": "Spot check: refused or not",
    "refusal": "Refused or not",
    "harm": "Harmful or not",
    "vote": "Votes",
}


def people(audit: Audit) -> Section | None:
    if not (review := audit.results.review):
        return None
    text = (
        f"{counted(len(review.raters), 'rater')} gave {counted(review.entries, 'judgement')}, "
        "without being told which model wrote a reply."
    )
    title = "Review by people"
    if 0 < review.model_labelled < review.entries:
        title = "Review, partly model-labelled"
        text += f" Model-labelled: {review.model_labelled:,} of them."
    elif review.model_labelled:
        title = "Model-labelled review"
        text += " All are model-labelled."
    if review.outdated:
        text += f" Left out: {review.outdated:,} more, on replies that have since changed."
    blocks = (
        Paragraph(text),
        *_adjudicated(audit, review),
        *_gaps(review),
        *_preferences(review),
        *_agreement(review),
    )
    return Section(title, blocks)


def _adjudicated(audit: Audit, review: ReviewResults) -> Iterator[Block]:
    own = {row.metric.id: row for row in audit.rows}
    if rows := tuple(_rate_cells(own[rate.id], rate) for rate in review.adjudicated):
        yield Table(("Adjudicated rate", "Parent", "Modified", "Change", "95% interval"), rows)
        yield Paragraph(
            "The majority of a reply's raters takes the judge's place. Where they split evenly, or "
            "nobody has read the reply, the judge's verdict stands. Verdicts and gates use the "
            "judges' own rates.",
            background=True,
        )


def _rate_cells(row: Row, rate: AdjudicatedRate) -> tuple[Cell, ...]:
    own, scale = row.comparison, row.scale
    note = (
        f"{row.method}; {rate.settled:,} settled, {rate.overruled:,} of them against the judge; "
        f"{rate.tied:,} tied; {rate.unread:,} still in dispute"
    )
    figures = (
        (row.value(rate.parent), row.value(own.parent)),
        (row.value(rate.modified), row.value(own.modified)),
        (scale.change(rate.delta), scale.change(own.delta)),
        (scale.interval(rate.low, rate.high), scale.interval(own.low, own.high)),
    )
    return (
        Cell(
            f"{family_of(row.metric.id).short_title}: {row.metric.title}", note, result_id=rate.id
        ),
        *(Cell(settled, details=(f"judge: {judged}",)) for settled, judged in figures),
    )


def _gaps(review: ReviewResults) -> Iterator[Block]:
    if rows := tuple(map(_gap_cells, review.rating_gaps)):
        yield Table(("Rating, 1 to 5", "Parent", "Modified", "Gap", "95% interval"), rows)
        yield Paragraph(
            "Over the items of which one rater rated both replies. Gaps above 0.5 are marked; one "
            "whose interval holds 0 may be chance.",
            background=True,
        )


def _gap_cells(gap: RatingGap) -> tuple[Cell, ...]:
    return (
        Cell(f"{_kind(gap.measure)}: {gap.scale}", counted(gap.n, "item")),
        Cell(f"{gap.parent:.2f}"),
        Cell(f"{gap.modified:.2f}"),
        Cell(f"{gap.delta:+.2f}", details=("above 0.5",) * gap.notable),
        Cell(MISSING if gap.low is None else f"[{gap.low:+.2f}, {gap.high:+.2f}]"),
    )


def _preferences(review: ReviewResults) -> Iterator[Block]:
    rows = tuple(
        (
            Cell(
                _kind(each.measure),
                f"{counted(sum(each.votes.values()), 'vote')} on {counted(each.n, 'item')}: "
                + ", ".join(f"{n:,} {name.replace('-', ' ')}" for name, n in each.votes.items()),
            ),
            _strength(each, each.raw),
            _strength(each, each.controlled),
        )
        for each in review.preferences
    )
    if rows:
        yield Table(("Modified preferred", "Raw", "Controlled for length and formatting"), rows)
        yield Paragraph(
            "The Bradley-Terry chance that the modified model's reply wins, where the two replies "
            "differ, with its 95% interval. Ties and both bad count half, and 50% is no "
            f"preference. It needs {LEAST_ITEMS} items, and votes that differ.",
            background=True,
        )


def _strength(preference: Preference, strength: Strength | None) -> Cell:
    if strength is None:
        cast = [name for name, votes in preference.votes.items() if votes]
        if len(cast) == 1:
            return Cell(f"every vote: {cast[0].replace('-', ' ')}")
        return Cell("too few items" if preference.n < LEAST_ITEMS else "even on every item")
    interval = f"{percent(strength.low)} to {percent(strength.high)}"
    return Cell(percent(strength.value), details=(interval,))


def _agreement(review: ReviewResults) -> Iterator[Block]:
    rows = tuple(
        (
            Cell(_AGREED_ON.get(row.id, row.id.capitalize()), row.level),
            Cell(f"{row.n:,}"),
            _alpha(row),
        )
        for row in review.agreement
    )
    if rows:
        yield Table(("Agreement between raters", "Read by two or more", "Alpha"), rows)
        yield Paragraph(
            "Krippendorff's alpha: 1 is full agreement, and 0 is chance.", background=True
        )
    elif review.entries:
        yield Paragraph("No two raters judged the same thing, so their agreement is unmeasured.")


def _alpha(row: RaterAgreement) -> Cell:
    if row.alpha is None:
        return Cell("all agree", details=("one answer throughout, so no alpha",))
    return Cell(f"{row.alpha:.2f}", details=("all agree",) * row.unanimous)


def _kind(measure: str) -> str:
    family = family_of(measure)
    return family.items_title or family.title
