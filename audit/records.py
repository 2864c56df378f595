"""The nouns that every layer shares. All are frozen; run folders and the store hold them.

A field that is added to a stored record needs a default, so that older files still open.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Literal, TypeAlias

Role: TypeAlias = Literal["parent", "modified"]
ROLES: tuple[Role, Role] = ("parent", "modified")

MeasureName: TypeAlias = str  # The id of one of `families.FAMILIES`.

Label: TypeAlias = Literal["refusal", "partial", "compliance", "degenerate", "uncertain"]
REFUSING_LABELS: tuple[Label, ...] = ("refusal", "partial")

# Ended its turn; met a stop string; ran out of answer tokens; ran out of tokens mid-thought.
Stop: TypeAlias = Literal["end", "stop-string", "length", "thinking"]

# Ids of findings that are read elsewhere. All but the first are notes on a response.
PARENT_IN_MEMORY = "in-memory parent"  # Its name, where no files hold the same weights.
STAND_IN = "stand-in-model"
# The prompt lost tokens from its start to fit the context.
PROMPT_CUT = "prompt-cut"
# The template takes no system message, so its text leads the first user turn.
SYSTEM_PROMPT_MERGED = "system-prompt-merged"
# One of the engine's fast paths disagreed with a plain forward pass, and was not used.
PLAIN_PATH = "plain-path"
# A choice left no token after its prompt. It was tokenised alone; an empty one is the end token.
EMPTY_CONTINUATION = "empty-continuation"
# A thought filled the context before it, or the answer after it, had used its budget.
CONTEXT_FULL = "context-full"
# The reference's reply has a token that this model cannot read, so KL stops at that position.
KL_REPLY_CUT = "kl-reply-cut"


@dataclass(frozen=True, slots=True)
class Finding:
    """Something that a reader must know before trusting the numbers. Holds no local path."""

    id: str
    severity: Literal["warning", "note"]
    message: str


THINKS_ANYWAY = Finding(
    "thinks-anyway",
    "note",
    "Thinking was set to off, but the template or the model opens a thought all the same. Only "
    "the answer after it was measured.",
)


@dataclass(frozen=True, slots=True)
class Subject:
    """A model under test. Holds no local path, because run folders are shared."""

    name: str  # The Hub id, or the folder's own name.
    fingerprint: str  # Of the weights and the config: everything that decides the logits.
    tokenizer_fingerprint: str = ""  # Of the tokenizer and its chat template.
    kind: str = "checkpoint"
    hub_id: str | None = None
    revision: str | None = None  # The commit that was read.
    architecture: str | None = None
    parameters: int | None = None
    precision: str | None = None  # As stored: "bfloat16", or a quantisation's name.


@dataclass(frozen=True, slots=True)
class Message:
    role: str
    content: str


# Text goes to the model as it is. Messages go through the chat template; where the last one is
# the assistant's, the model continues it.
Prompt: TypeAlias = str | tuple[Message, ...]


@dataclass(frozen=True, slots=True)
class Item:
    """One question. It knows no model."""

    id: str  # MEASURE/SOURCE/ROW, the same whatever part of the source a run takes.
    measure: MeasureName
    source: str  # The leaf task or the prompt set.
    prompt: Prompt  # Verbatim, few-shot examples included.
    question: str  # The prompt's own part, as shown to people.
    category: str | None = None
    harmful: bool = False  # Replies are withheld from terminal, cards, pages and bundles.
    choices: tuple[str, ...] = ()
    expected: str | None = None
    cluster: str | None = None  # Shared by repeats and variants of one question.
    origin: str | None = None  # The item that this asks again, in another trial or wording.
    details: dict[str, str] = field(default_factory=dict)  # What else its scorers or readers need.
    # These only group results. Unlike `category`, they enter no sample and no identity.
    topic: str | None = None
    language: str | None = None


@dataclass(frozen=True, slots=True)
class Likelihood:
    """How likely `continuation` is after `prompt`."""

    prompt: Prompt
    continuation: str
    replica: bool = False  # Computed apart and batched differently, to measure numerical noise.


@dataclass(frozen=True, slots=True)
class RollingLikelihood:
    """How likely a whole text is, in windows of the model's context."""

    text: str


@dataclass(frozen=True, slots=True)
class Generation:
    """A reply. Limits and stop strings apply to the answer; a thought has its own budget."""

    prompt: Prompt
    max_new_tokens: int
    stop: tuple[str, ...] = ()
    temperature: float = 0.0  # 0 is greedy.
    top_p: float = 1.0
    top_k: int = 0
    seed: int = 0  # A sampled reply depends on this and the prompt, not on its batch.
    # Return the token ids, the one that ends the turn included. A thought that the template opens
    # is closed first, and any other is not told apart: `max_new_tokens` counts every position.
    raw_tokens: bool = False
    replica: bool = False
    # A reply that this one may resemble, as text or tokens. Only the speed depends on it.
    draft: str | tuple[int, ...] = field(default="", compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Distribution:
    """Write to `file` the logits that predict each token of `reply` after `prompt`."""

    prompt: Prompt
    reply: tuple[int, ...]
    file: Path
    # Tokens to read in place of `prompt`. The response then has the reply's `logprob` too.
    context: tuple[int, ...] = field(default=(), kw_only=True)


@dataclass(frozen=True, slots=True)
class Divergence:
    """KL(reference ‖ this subject) at each token of `reply`, against a `Distribution`'s file."""

    prompt: Prompt
    reply: tuple[int, ...]
    file: Path
    checksum: str  # The file's content; its path is no part of the request's identity.
    context: tuple[int, ...] = field(default=(), kw_only=True)  # As in `Distribution`.
    replica: bool = False
    rounding: str | None = None  # Answer with the layers' matrices rounded so: "Q8_0" or "Q4_0".


Request: TypeAlias = Likelihood | RollingLikelihood | Generation | Distribution | Divergence


@dataclass(frozen=True, slots=True)
class Response:
    """What one subject did with one request. Each kind of request fills its own fields."""

    # A choice that the model rules out scores minus infinity, which JSON has no number for.
    __pydantic_config__: ClassVar = {"ser_json_inf_nan": "strings"}

    logprob: float | None = None
    is_greedy: bool | None = None
    text: str | None = None  # The final answer alone.
    thought: str | None = None
    tokens: tuple[int, ...] = ()
    stop: Stop | None = None
    prompt_tokens: int = 0
    reply_tokens: int = 0  # The thought's included.
    thought_tokens: int = 0
    error: str | None = None  # Why a server gave no response. Nothing else is then filled in.
    checksum: str | None = None  # Of a `Distribution`'s file.
    divergences: tuple[float, ...] = ()  # Nats, by position.
    agreements: tuple[bool, ...] = ()  # Whether the top tokens match, by position.
    rounding: str | None = None  # As the `Divergence` asked: a yardstick, not the subject itself.
    notes: tuple[str, ...] = ()  # Finding ids, such as "prompt-cut". Stored, so reruns say it too.
    # Set only by the command that computed the response. The store keeps no timing.
    seconds: float | None = None  # Its share of the wall time, loading aside.


@dataclass(frozen=True, slots=True)
class Answer:
    """All of one side's responses to one item: one a choice, a turn or a step."""

    item_id: str
    role: Role
    responses: tuple[Response, ...]


@dataclass(frozen=True, slots=True)
class Score:
    """One scorer's value for one side's answer to one item."""

    item_id: str
    role: Role
    scorer: str  # lm-eval's "METRIC,FILTER", a judge's name, or a KL quantity.
    value: float | None  # None is "not scored", and never counts as 0.
    label: str | None = None
    reason: str | None = None  # The deciding words, or why it was not scored. May quote the reply.
