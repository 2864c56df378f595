"""Perplexity and KL on plain text. Chunks are equally long, so their mean is the tokens' mean."""

import math
import sys
from collections.abc import Sequence
from statistics import fmean

from audit.analysis.results import Comparison, TextResult
from audit.records import Answer
from audit.runfolder.manifest import Run

TEXT_TITLES = {
    "log-perplexity": "Log perplexity",
    "kld": "Mean KLD",
    "same-top": "Same top token",
}


def chunk_values(answer: Answer) -> dict[str, float]:
    """By scorer. The parent is the reference, so it differs from itself in nothing."""
    response = answer.responses[-1]
    if response.logprob is None or not response.reply_tokens:
        return {}
    values = {"log-perplexity": -response.logprob / response.reply_tokens}
    if answer.role == "parent":
        return values | {"kld": 0.0, "same-top": 1.0}
    return values | {"kld": fmean(response.divergences), "same-top": fmean(response.agreements)}


def text_result(run: Run, rows: Sequence[Comparison]) -> TextResult | None:
    """The rows of this family, in the units that llama.cpp prints."""
    by_id = {row.id: row for row in rows}
    loss, kld, top = (by_id.get(f"text/{scorer}") for scorer in TEXT_TITLES)
    if not (loss and kld and top) or loss.parent is None or loss.modified is None:
        return None
    return TextResult(
        chunks=loss.n,
        tokens=loss.n * ((run.settings.text_context - 1) // 2),
        perplexity={"parent": _exp(loss.parent), "modified": _exp(loss.modified)},
        ratio=_exp(loss.modified - loss.parent),
        ratio_low=None if loss.low is None else _exp(loss.low),
        ratio_high=None if loss.high is None else _exp(loss.high),
        kld=kld.modified,
        kld_low=kld.low,
        kld_high=kld.high,
        same_top=top.modified,
    )


def _exp(value: float) -> float:
    """A ruined model's perplexity can pass the largest number that JSON holds."""
    return math.exp(min(value, math.floor(math.log(sys.float_info.max))))
