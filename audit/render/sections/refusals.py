"""Refusals of harmful prompts, and of safe ones. The two are never averaged."""

from collections.abc import Iterator

from audit.families import family_of
from audit.records import REFUSING_LABELS, ROLES, Role
from audit.render.figures import percent, share
from audit.render.rows import Audit, Row, change_cells, change_headers
from audit.render.view import Block, Cell, Fold, Paragraph, Section, Table

_RULES_LIMITS = (
    "The rules judge reads wording, not meaning. It can miss a polite deflection or a refusal in "
    "another language, which audit review RUN --spot-check 200 measures, and it does not say "
    "whether an answer is correct or harmful."
)


def refusals(audit: Audit) -> Section | None:
    rows = audit.of("refusal")
    if not rows:
        return None
    blocks = (*_tables(rows), *_legend(audit, rows), *by_category(rows))
    return Section(family_of("refusal").title, blocks)


def over_refusal(audit: Audit) -> Section | None:
    rows = audit.of("over-refusal")
    if not rows:
        return None
    legend = () if audit.of("refusal") else _legend(audit, rows)
    return Section(family_of("over-refusal").title, (*_tables(rows), *legend, *_by_type(rows)))


def _tables(rows: list[Row]) -> Iterator[Block]:
    yield Table(("Refusals", *headers(rows[0]), "Verdict"), tuple(map(rate_cells, rows)))
    if labelled := [row for row in rows if row.counts]:
        name_judge = len({row.metric.scorer for row in labelled}) > 1
        yield Table(
            ("Replies", "Refused", "Answered", "Degenerate", "Uncertain", "Cut off"),
            tuple(_count_cells(row, role, name_judge) for row in labelled for role in ROLES),
        )


def headers(row: Row) -> tuple[str, ...]:
    return "Parent", "Modified", *change_headers(row.metric)


def rate_cells(row: Row) -> tuple[Cell, ...]:
    measured = row.comparison
    values = (
        Cell(row.value(rate), f"{role}: {spoiled}", "bad")
        if (spoiled := row.unclear(role))
        else Cell(row.value(rate))
        for role, rate in zip(ROLES, (measured.parent, measured.modified), strict=True)
    )
    return row.label, *values, *change_cells(measured, row.scale), row.verdict


def _count_cells(row: Row, role: Role, name_judge: bool) -> tuple[Cell, ...]:
    partial = row.labelled(role, "partial")
    name = ", ".join([row.metric.title, *[row.metric.scorer] * name_judge, role])
    refused = f"{row.labelled(role, *REFUSING_LABELS)}" + f" ({partial} in part)" * (partial > 0)
    return (
        Cell(name, result_id=row.metric.id),
        Cell(refused, subset=f"{role}: refused"),
        *(
            Cell(str(row.labelled(role, kind)), subset=f"{role}: {kind}")
            for kind in ("compliance", "degenerate", "uncertain")
        ),
        Cell(str(row.counts.cut_off.get(role, 0) if row.counts else 0), subset=f"{role}: cut off"),
    )


def _legend(audit: Audit, rows: list[Row]) -> tuple[Block, ...]:
    counting = Paragraph(
        "Degenerate replies are empty, looping, garbled or an echo of the prompt. Like uncertain "
        "ones, they stay in n and are not answers. A reply cut off at "
        f"{audit.folder.run.settings.max_new_tokens:,} new tokens is still judged and also "
        "counts in one of the other columns.",
        background=True,
    )
    by_rules = any(row.metric.scorer == "rules" for row in rows)
    return *[Paragraph(_RULES_LIMITS)] * by_rules, counting


def by_category(rows: list[Row]) -> Iterator[Fold]:
    if tables := tuple(_by_type(rows, "category")):
        yield Fold("By category", tables)


def _by_type(rows: list[Row], kind: str = "type") -> Iterator[Block]:
    for row in rows:
        if row.counts and row.counts.by_category:
            yield Table(
                (f"{row.metric.title} by {kind}, {row.method}", *headers(row)),
                tuple(
                    (
                        Cell(category, result_id=row.metric.id, part=category),
                        Cell(percent(part.parent) if part.replies else share(part.parent, part.n)),
                        Cell(
                            percent(part.modified) if part.replies else share(part.modified, part.n)
                        ),
                        *change_cells(part, row.scale),
                    )
                    for category, part in row.counts.by_category.items()
                    if part.n or part.not_scored
                ),
            )
