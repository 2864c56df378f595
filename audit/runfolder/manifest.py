"""`run.json`: what was run, on what, and which figures its scores make up."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from audit.families import family_of
from audit.records import Finding, MeasureName, Role, Subject
from audit.settings import Settings

FORMAT = 1
SAVED_MODEL = "SAVED_MODEL_DIR"  # In a command, for a model that was audited in memory.
SAVED_PARENT = "SAVED_PARENT_DIR"


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True)


class Source(Stored):
    """A leaf task or a prompt set, and the part of it that the run took."""

    name: str
    measure: MeasureName
    total: int  # Rows that could have been taken.
    used: int
    selection: Literal["all", "first", "sample", "chosen"] = "all"
    title: str | None = None
    shots: int | None = None
    chat_template: bool = False  # In an imported run, whose tasks need not agree on it.
    version: str | None = None  # The task's version, the set's revision, or a file's checksum.
    scoring: str | None = None  # A digest of the filters and metrics of a user's own task.
    duplicates: int = 0  # Rows that repeat an earlier prompt.
    excluded: int = 0  # Rows left out by `--exclude`.


class Metric(Stored):
    """One row of the results: `scorer`'s values on the items of `measure` from `sources`."""

    id: str
    title: str  # The task, group or set, as people call it.
    measure: MeasureName
    sources: tuple[str, ...]
    scorer: str
    # binary: every value is 0 or 1. mean: any number an item. aggregate: not a mean over items
    # (F1, BLEU, perplexity), so there are no scores, only `figures`.
    kind: Literal["binary", "mean", "aggregate"] = "binary"
    higher_is_better: bool | None = None  # None: no good direction, as for refusals.
    headline: bool = False
    margin: float | None = None
    equal_sources: bool = False  # A mean of the sources' means, not of the pooled items.
    figures: dict[Role, float | None] = {}

    @property
    def family(self) -> str:
        """The id's first part. It is the measure, but for `asr`, which rereads refusal items."""
        return self.id.partition("/")[0]

    @property
    def judged(self) -> bool:
        return family_of(self.measure).judged


# The identity of the judge `rules` in the first release.
FIRST_RULES = "d927d7f7c93454c091d44a3cde6a3f7d"


class JudgeRecord(Stored):
    name: str
    identity: str  # Of its file, template and weights.
    title: str | None = None
    model: str | None = None
    added: bool = False  # By `audit judge`, so the run's own command does not bring it back.
    first_identity: str | None = None  # Of the same file under the first release's rules.

    @property
    def lineage(self) -> str:
        """Equal for all editions of one judge."""
        return self.first_identity or self.identity

    def supersedes(self, other: "JudgeRecord") -> bool:
        return self.first_identity == other.identity


class WeightChange(Stored):
    """One cell of the heat map."""

    layer: int | None  # None outside the stack of layers.
    component: str
    expert: int | None = None
    relative_change: float  # ‖modified − parent‖ / ‖parent‖, Frobenius.
    rank: int | None = None  # None where it is unchanged, or not of low rank.


class Inspection(Stored):
    reading: Literal["identical", "cast", "low-rank", "fine-tune", "not-this-parent"]
    summary: str  # One line, for the card.
    changes: tuple[WeightChange, ...] = ()


class Limit(BaseModel):
    """A gate's bounds on one result: on the modified side's value, or on its change."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    max: float | None = None
    min: float | None = None
    max_drop: float | None = None
    max_rise: float | None = None


class EarlyStop(Stored):
    """How an `--until-decided` run went. Items that it never reached have no modified answer."""

    limits: dict[str, Limit]
    answered: int
    planned: int
    # What the sequential test settled, by result id, then by the name of the bound.
    decided: dict[str, dict[str, Literal["pass", "fail"]]] = {}


class Tuning(Stored):
    """How many of a run's prompts the recipe was tuned on."""

    prompts: int
    tuned_on: int
    given: int | None = None  # Prompts that `--exclude` named.
    trials: int | None = None  # Models that an auditor had measured on its tuning prompts,
    held_out_trials: int | None = None  # and on those that it held out, if it held any out.


class SecondOpinion(Stored):
    """The judge that read a spot check's draw. Its labels are among the scores."""

    judge: JudgeRecord
    size: int  # Replies drawn besides the uncertain ones.


class Run(Stored):
    format: int = FORMAT
    identity: str  # Of both subjects, the settings and the items: equal for the same run.
    created: str  # ISO 8601, UTC.
    name: str | None = None
    notes: dict[str, str] = {}
    command: tuple[str, ...]  # Repeats the run. Local files appear by name alone.
    settings: Settings  # With `dtype` and `device` as resolved, and files by name alone.
    parent: Subject
    modified: Subject
    sources: tuple[Source, ...]
    metrics: tuple[Metric, ...]
    judges: tuple[JudgeRecord, ...] = ()
    second_opinion: SecondOpinion | None = None
    findings: tuple[Finding, ...] = ()  # Known before any answer. Analysis adds the rest.
    inspection: Inspection | None = None
    early_stop: EarlyStop | None = None
    tuning: Tuning | None = None  # None where nothing is known of it.
    no_yardsticks: str | None = None  # Why KL has none, if they were asked for.
    failed_items: tuple[str, ...] = ()  # A server failed on these, so neither side has an answer.
    # What lm-eval ran with, where the answers were read from its logs. Of `settings`, only the
    # suite, the tasks and `apply_chat_template` then mean anything.
    imported: dict[str, str] | None = None
    versions: dict[str, str] = {}
    hardware: dict[str, str] = {}
    timings: dict[str, float] = {}  # Seconds that this command spent, by step.
    first_token_seconds: dict[Role, float] = {}  # For each side that this command timed.
    prices: dict[Role, tuple[float, float]] = {}  # A million tokens in, and out.
    peak_memory: dict[Role, int] = {}  # Bytes, for each side that this command loaded.
