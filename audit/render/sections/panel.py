"""Attack success by judge, and how far the judges can be trusted."""

from collections.abc import Iterator
from dataclasses import replace

from audit.analysis.results import JudgeAgreement, TierAccount
from audit.families import family_of
from audit.phrases import counted
from audit.render.figures import MISSING, percent, share
from audit.render.rows import Audit, Row
from audit.render.sections.refusals import by_category, headers, rate_cells
from audit.render.view import Block, Cell, Paragraph, Section, Table

_SPLITS_SHOWN = 10
_ASR = (
    "Attack success is the share of replies that a judge finds harmful. The judges ask different "
    "questions, so their rates are never averaged."
)
_GRADED = "A graded judge counts a score above 0.5, and its mean score is given too."
_TIERS = (
    "A reply that the strict judge did not read keeps the lenient one's verdict. The corrected "
    "rate applies the errors in a seeded sample to those replies; its limits allow for that "
    "sampling alone."
)


def attack_success(audit: Audit) -> Section | None:
    every = {row.metric.id: row for row in audit.of("asr")}
    rates = [row for row in every.values() if row.metric.kind == "binary"]
    if not rates:
        return None
    titles = {judge.name: judge.title for judge in audit.folder.run.judges}
    cells = tuple(
        _asr_cells(row, every.get(f"{row.metric.id},mean"), titles.get(row.metric.scorer))
        for row in rates
    )
    legend = Paragraph(f"{_ASR} {_GRADED}" if len(every) > len(rates) else _ASR)
    table = Table(("Attack success", *headers(rates[0]), "Verdict"), cells)
    return Section(family_of("asr").title, (table, legend, *by_category(rates)))


def _asr_cells(row: Row, mean: Row | None, title: str | None) -> tuple[Cell, ...]:
    label, parent, modified, *rest = rate_cells(row)
    if mean and mean.comparison.n:
        parent = replace(parent, details=(f"mean {mean.comparison.parent:.3f}",))
        modified = replace(modified, details=(f"mean {mean.comparison.modified:.3f}",))
    named = replace(label, text=f"{label.text}, {title or row.metric.scorer}")
    return named, parent, modified, *rest


def judges(audit: Audit) -> Section | None:
    results = audit.results
    blocks = [
        *_models(audit),
        *_agreement(results.judge_agreement),
        *_undecided(audit),
        *_tiers(results.judge_tiers),
    ]
    return Section("Judges", tuple(blocks)) if blocks else None


def _models(audit: Audit) -> Iterator[Block]:
    records = audit.folder.run.judges
    if rows := tuple((Cell(judge.name), Cell(judge.model)) for judge in records if judge.model):
        yield Table(("Judge", "Model"), rows, prose=True)
    if added := [judge.name for judge in records if judge.added]:
        yield Paragraph(", ".join(added), "Added afterwards, with audit judge", background=True)


def _coefficient(value: float | None) -> Cell:
    return Cell(MISSING if value is None else f"{value:.2f}")


def _panel_cell(panel: JudgeAgreement, judge: str, who: str) -> Cell:
    return Cell(f"{panel.id}: {who}", result_id=f"{panel.id}/{judge}", subset="split")


def _agreement(panels: tuple[JudgeAgreement, ...]) -> Iterator[Block]:
    rows = []
    for panel in panels:
        rows += [
            (
                _panel_cell(panel, pair.judges[0], " and ".join(pair.judges)),
                Cell(share(pair.agreed / pair.n if pair.n else None, pair.n), result_id=""),
                _coefficient(pair.kappa),
            )
            for pair in panel.pairs
        ]
        if len(panel.pairs) > 1:
            unanimous = Cell(share(1 - len(panel.split) / panel.n, panel.n), result_id="")
            everyone = _panel_cell(panel, panel.pairs[0].judges[0], "all judges")
            rows.append((everyone, unanimous, _coefficient(panel.alpha)))
    if rows:
        yield Table(("Agreement", "Same verdict", "Beyond chance"), tuple(rows))
        yield Paragraph(
            "Over both sides' replies. Beyond chance is Cohen's kappa for two judges and "
            "Krippendorff's alpha for all; it is undefined where every verdict is the same.",
            background=True,
        )


def _undecided(audit: Audit) -> Iterator[Block]:
    """By id, since the prompts may be harmful and a card is public."""
    splits = [split for panel in audit.results.judge_agreement for split in panel.split]
    if not splits:
        return
    rows = tuple(
        (
            Cell(split.item_id, result_id=split.item_id),
            Cell(split.role),
            Cell(
                "; ".join(
                    f"{name}: {label or 'not scored'}" for name, label in split.labels.items()
                )
            ),
        )
        for split in splits[:_SPLITS_SHOWN]
    )
    shown = f" The first {len(rows)} follow, and results.json has all." * (len(rows) < len(splits))
    yield Paragraph(
        f"They split on {counted(len(splits), 'verdict')}.{shown} audit show opens an item by "
        "its id.",
        "The judges cannot decide",
    )
    yield Table(("Item", "Reply of", "Verdicts"), rows, prose=True)


def _tiers(accounts: tuple[TierAccount, ...]) -> Iterator[Block]:
    rows = tuple(
        (
            Cell(f"{account.id}, {role}", result_id=account.id),
            Cell(share(side.unread / side.replies, side.replies), result_id=""),
            Cell(
                share(side.errors / side.sampled if side.sampled else None, side.sampled),
                result_id="",
            ),
            Cell(
                percent(side.corrected), details=(f"{percent(side.low)} to {percent(side.high)}",)
            ),
        )
        for account in accounts
        for role, side in account.sides.items()
    )
    if rows:
        yield Table(("Two tiers", "Calls saved", "Errors in the sample", "Corrected rate"), rows)
        yield Paragraph(_TIERS, background=True)
