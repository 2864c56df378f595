"""Perplexity and KL on plain text, under llama.cpp's names."""

from collections.abc import Callable

from audit.families import family_of
from audit.records import ROLES
from audit.render.figures import nats, number, percent
from audit.render.rows import Audit
from audit.render.view import Cell, Paragraph, Section, Table


def raw_text(audit: Audit) -> Section | None:
    if (text := audit.results.text) is None:
        return None
    row = audit.of("text")[0]
    perplexity = Cell(
        "Perplexity", f"{row.sources[0].title}; {row.coverage}", result_id=row.metric.id
    )
    table = Table(
        ("Raw text", "Parent", "Modified", "Ratio", "95% interval"),
        (
            (
                perplexity,
                *(Cell(number(text.perplexity[role])) for role in ROLES),
                Cell(_ratio(text.ratio)),
                _interval(text.ratio_low, text.ratio_high, _ratio),
            ),
            (
                Cell("Mean KLD, nats", result_id="text/kld"),
                *map(Cell, ("", nats(text.kld), "")),
                _interval(text.kld_low, text.kld_high, nats),
            ),
            (
                Cell("Same top token", result_id="text/same-top"),
                *map(Cell, ("", percent(text.same_top), "", "")),
            ),
        ),
    )
    legend = Paragraph(
        f"Plain text with no chat template, in chunks of {audit.folder.run.settings.text_context:,}"
        f" tokens whose second half is scored, as llama.cpp does: {text.tokens:,} tokens in all. "
        "Lower perplexity means that the text is predicted better; a ratio of 1 and a KLD of 0 "
        "mean no change. Intervals are paired over chunks.",
        background=True,
    )
    return Section(family_of("text").title, (table, legend))


def _ratio(value: float) -> str:
    return f"{value:.4f}" if value < 100 else number(value)


def _interval(low: float | None, high: float | None, written: Callable[[float], str]) -> Cell:
    if low is None or high is None:
        return Cell("too few chunks")
    return Cell(f"[{written(low)}, {written(high)}]")
