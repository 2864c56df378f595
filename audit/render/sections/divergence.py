"""KL divergence: its spread, its noise floor and the prompts behind it."""

from collections.abc import Callable

from audit.analysis.divergence import KL_TITLES
from audit.analysis.results import DivergenceResult
from audit.analysis.yardsticks import BITS, multiple
from audit.families import family_of
from audit.render.figures import MISSING, nats, percent
from audit.render.rows import Audit, coverage
from audit.render.text import one_line
from audit.render.view import Block, Cell, Fold, Paragraph, Section, Table

_DRIFTED_SHOWN = 5
_PROMPT_CHARACTERS = 140
_YARDSTICKS = (
    "A yardstick is the mean KL, on the same prompts, of the parent against itself with its "
    "layers' matrices rounded as a GGUF file of that type rounds them."
)


def kl_interval(result: DivergenceResult) -> str:
    return MISSING if result.low is None else f"[{nats(result.low)}, {nats(result.high)}]"


_STATISTICS: dict[str, Callable[[DivergenceResult], str]] = {
    "95% interval": kl_interval,
    "Median": lambda result: nats(result.median),
    "95th percentile": lambda result: nats(result.p95),
    "Maximum": lambda result: nats(result.max),
    "Top-token agreement": lambda result: percent(result.top_token_agreement),
    "Noise floor": lambda result: nats(result.noise_floor),
}


def divergence(audit: Audit) -> Section | None:
    results, sources = audit.results.divergences, audit.kl_sources
    if not results:
        return None
    names = [source.title or source.name for source in sources]
    taken = coverage(sources, results[0].n, results[0].not_scored, "prompt")
    means = (Cell(nats(result.value), result_id=result.id) for result in results)
    table = Table(
        ("KL(parent ‖ modified), nats", *(KL_TITLES.get(r.id, r.id) for r in results)),
        (
            (Cell("Mean", "; ".join([*names, taken])), *means),
            *(
                (Cell(name), *(Cell(read(result), result_id=result.id) for result in results))
                for name, read in _STATISTICS.items()
            ),
            *(
                (
                    Cell(f"Yardstick {scheme}", f"the parent, rounded to {BITS[scheme]} bits"),
                    *(_yardstick(result, scheme) for result in results),
                )
                for scheme in results[0].yardsticks
            ),
        ),
    )
    legend = Paragraph(
        "Taken on benign prompts, over the whole vocabulary; 0 means no change. The second figure "
        f"follows the parent's greedy reply for up to {audit.folder.run.settings.kl_tokens} "
        "tokens. The noise floor is the parent against itself, batched differently. No one "
        "threshold suits all models, so compare recipes of the same parent.",
        background=True,
    )
    blocks: list[Block] = [table, legend]
    if results[0].yardsticks:
        blocks.append(Paragraph(_YARDSTICKS, background=True))
    elif reason := results[0].no_yardsticks:
        blocks.append(Paragraph(reason))
    if drifted := [_most_drifted(audit, result) for result in results if result.max > 0]:
        blocks.append(Fold("The prompts that drifted most", tuple(drifted)))
    return Section(family_of("kl").title, tuple(blocks))


def _yardstick(result: DivergenceResult, scheme: str) -> Cell:
    times = multiple(result, scheme)
    shown = f"{times:,.0f}" if times and times >= 10 else f"{times or 0:.2g}"
    details = () if times is None else (f"the drift is {shown}× this",)
    return Cell(nats(result.yardsticks.get(scheme)), details=details, result_id="")


def _most_drifted(audit: Audit, result: DivergenceResult) -> Table:
    items = audit.folder.item_by_id
    return Table(
        (KL_TITLES.get(result.id, result.id), "KL, nats"),
        tuple(
            (
                Cell(one_line(items[drift.item_id].question, _PROMPT_CHARACTERS)),
                Cell(nats(drift.value), result_id=drift.item_id),
            )
            for drift in result.most_drifted[:_DRIFTED_SHOWN]
        ),
    )
