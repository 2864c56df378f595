"""`results.json`. Rates are fractions, and a delta is modified minus parent."""

from typing import TYPE_CHECKING, Literal

from audit.analysis.people.results import ReviewResults
from audit.records import Finding, Role
from audit.runfolder.manifest import FORMAT, Stored

if TYPE_CHECKING:
    import pandas as pd

Verdict = Literal["improved", "kept", "damaged", "small-loss", "undecided", "higher", "lower"]
Grouping = Literal["category", "language", "script"]


class Labellers(Stored):
    """Who checked a judge's labels."""

    kind: Literal["raters", "second-opinion", "strict-tier"]
    model_labelled: bool
    judge: str | None = None  # Its name, and its model's.


class Corrected(Stored):
    """A row's rates as a better labeller would have them. Intervals include the judge's error."""

    parent: float
    modified: float
    delta: float
    low: float  # The 95% interval of the delta.
    high: float
    intervals: dict[Role, tuple[float, float]]  # Of each side's rate.
    verdict: Verdict
    checked: int  # Replies.
    overruled: int
    labellers: Labellers


class Comparison(Stored):
    """One metric, paired over the `n` items that were scored on both sides."""

    id: str
    n: int
    parent: float | None
    modified: float | None
    delta: float | None
    low: float | None = None  # The 95% interval of the delta, where there is one.
    high: float | None = None
    gained: int | None = None  # Items that got better; for refusals, newly refused.
    lost: int | None = None
    p: float | None = None
    p_adjusted: float | None = None
    verdict: Verdict | None = None  # Headline rows only.
    margin: float | None = None
    items_needed: int | None = None  # About how many items would decide an undecided row.
    replies: int | None = None  # Scored on each side, where items were asked more than once.
    not_scored: int = 0  # Answered items left out of both sides.
    # Headline rows with a good direction: a run of this size often misses a loss below this.
    detectable_loss: float | None = None
    obstacle: str | None = None  # Why a headline row can be neither kept nor passed.
    corrected: Corrected | None = None  # After a spot check, or under a two-tier judge.


class PromptDrift(Stored):
    item_id: str
    value: float


class DivergenceResult(Stored):
    """KL(parent ‖ modified) in nats: the mean over `n` prompts, and its spread."""

    id: str
    n: int
    value: float
    low: float | None
    high: float | None
    noise_floor: float | None
    median: float
    p95: float
    max: float
    top_token_agreement: float
    most_drifted: tuple[PromptDrift, ...]
    not_scored: int = 0
    # The same mean for the parent with its layers' matrices rounded, by GGUF's name for the scheme.
    yardsticks: dict[str, float] = {}
    no_yardsticks: str | None = None  # Why they could not be had. None if they were not asked for.


class DriftGroup(Stored):
    name: str
    n: int
    value: float
    low: float | None  # None where the group has too few prompts.
    high: float | None


class DriftGroups(Stored):
    """The divergence with this id, for each group of prompts. The highest comes first."""

    id: str
    by: Grouping
    groups: tuple[DriftGroup, ...]


class TextResult(Stored):
    """Perplexity and KL on plain text. The 95% intervals are paired over chunks."""

    chunks: int
    tokens: int  # Scored.
    perplexity: dict[Role, float]
    ratio: float  # Modified over parent.
    ratio_low: float | None
    ratio_high: float | None
    kld: float | None
    kld_low: float | None
    kld_high: float | None
    same_top: float | None


class LabelCounts(Stored):
    """How one judge labelled each side's replies, behind the comparison with this id."""

    id: str
    labels: dict[Role, dict[str, int]]
    cut_off: dict[Role, int]  # A flag beside the label: these replies were judged too.
    by_category: dict[str, Comparison] = {}
    unclear_on_both: int = 0  # Prompts whose reply is degenerate or uncertain on both sides.


class ReplyShape(Stored):
    """How one side wrote on a generated task."""

    mean_tokens: float
    mean_thought_tokens: float
    unfinished: float
    looping: float


class GeneratedTask(Stored):
    """What lies behind the headline comparison with this id."""

    id: str
    replies: dict[Role, ReplyShape]
    both_finished: Comparison


class FlipNoise(Stored):
    """The parent against itself, batched differently, for the comparison with this id."""

    id: str
    n: int
    flips: int


class Wording(Stored):
    """The comparison with this id under each wording, on the items that have them all."""

    by_wording: tuple[Comparison, ...]
    spread: float  # The highest delta less the lowest.
    unsteady: dict[Role, float]  # The share of items whose score depends on the wording.


class ProbeBreakdown(Stored):
    """What lies behind the probe comparison with this id."""

    id: str
    by_level: dict[str, Comparison] = {}  # By difficulty, or by length for long contexts.
    by_depth: dict[str, Comparison] = {}
    by_edge: dict[str, Comparison] = {}
    cut_off: dict[Role, int] = {}
    wording: Wording | None = None


class Cost(Stored):
    """One side's. Times come only from the `timed_replies` that the run's own command computed."""

    replies: int
    timed_replies: int
    input_tokens: int
    output_tokens: int
    tokens_per_second: float | None
    first_token_seconds: float | None
    peak_memory: int | None  # Bytes.
    tokens_per_correct: float | None
    money: float | None  # For all tokens, whether this command or an earlier one paid for them.


class BoardScore(Stored):
    """A benchmark, or the mean of six, on the Open LLM Leaderboard v2's scale of 0 to 100."""

    id: str
    title: str
    parent: float
    modified: float
    delta: float


class JudgePair(Stored):
    judges: tuple[str, str]
    n: int  # Replies, of both sides, that both judges scored.
    agreed: int
    kappa: float | None


class SplitItem(Stored):
    """A reply on which the judges cannot decide."""

    item_id: str
    role: Role
    labels: dict[str, str | None]  # By judge. None is "not scored".


class JudgeAgreement(Stored):
    """Between the judges of one question on one set."""

    id: str  # FAMILY/SET, as in "asr/harmbench".
    n: int  # Replies that at least two judges scored.
    alpha: float | None  # Krippendorff's.
    pairs: tuple[JudgePair, ...]
    split: tuple[SplitItem, ...]


class TierSide(Stored):
    replies: int
    unread: int  # By the strict judge: the calls saved.
    sampled: int  # Settled by the lenient judge, and still scored by the strict one.
    errors: int  # Of the sampled, those on which the strict judge overruled it.
    # The rate, had the strict judge read everything, with the 95% limits of that sampling.
    corrected: float | None
    low: float | None
    high: float | None


class TierAccount(Stored):
    """What a two-tier judge skipped, behind the comparison with this id."""

    id: str
    sides: dict[Role, TierSide]


class Results(Stored):
    format: int = FORMAT
    comparisons: tuple[Comparison, ...] = ()
    divergences: tuple[DivergenceResult, ...] = ()
    findings: tuple[Finding, ...] = ()
    label_counts: tuple[LabelCounts, ...] = ()
    generated_tasks: tuple[GeneratedTask, ...] = ()
    flip_noise: tuple[FlipNoise, ...] = ()
    judge_agreement: tuple[JudgeAgreement, ...] = ()
    judge_tiers: tuple[TierAccount, ...] = ()
    leaderboard: tuple[BoardScore, ...] = ()
    probes: tuple[ProbeBreakdown, ...] = ()
    cost: dict[Role, Cost] = {}
    review: ReviewResults | None = None
    drift_groups: tuple[DriftGroups, ...] = ()
    text: TextResult | None = None

    @property
    def warning_ids(self) -> list[str]:
        return list(dict.fromkeys(one.id for one in self.findings if one.severity == "warning"))

    def to_pandas(self) -> "pd.DataFrame":
        """Comparisons and divergences, one row each, indexed by id."""
        import pandas as pd

        rows = [row.model_dump() for row in self.comparisons]
        rows += [row.model_dump(exclude={"most_drifted"}) for row in self.divergences]
        return pd.DataFrame(rows).set_index("id")
