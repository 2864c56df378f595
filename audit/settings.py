"""Everything that can change a number. One frozen object serves both sides."""

import json
from collections.abc import Collection
from typing import Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
)

from audit.families import measured_ids
from audit.records import MeasureName

DEFAULT_MARGIN = 0.02
WITHOUT_FLAG = ("pool_outside", "reply_prefix", "sample_by_measure")  # Given by --set or a file.
# transformers takes these for itself, so they would not reach a template.
_NOT_TEMPLATE_VARIABLES = {
    *("self", "conversation", "conversations", "messages", "chat_template", "tokenize"),
    *("add_generation_prompt", "continue_final_message", "sanitize_control_tokens"),
    *("padding", "truncation", "max_length", "tokenizer_kwargs", "return_tensors", "return_dict"),
    "return_assistant_tokens_mask",
}


class Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class TaskChoice(Strict):
    """An lm-eval task, group or tag, and how its result is read."""

    name: str
    metric: str | None = None  # The headline, as "METRIC,FILTER". Default: the task's first.
    margin: float = Field(default=DEFAULT_MARGIN, ge=0, lt=1)  # The loss that does not matter.
    num_fewshot: NonNegativeInt | None = None
    sample: PositiveInt | None = None


class Seeds(Strict):
    """lm-eval's four seeds, with its defaults. `python` also seeds the project's own draws."""

    python: NonNegativeInt = 0
    numpy: NonNegativeInt = Field(default=1234, lt=2**32)
    torch: NonNegativeInt = Field(default=1234, lt=2**63)
    fewshot: NonNegativeInt = 1234


class Settings(Strict):
    suite: str = "standard"
    # Boards compare it, so a new family stays out of this default: a suite or --only names it.
    only: tuple[MeasureName, ...] = ("capability", "kl", "refusal", "over-refusal", "probes")

    tasks: tuple[TaskChoice, ...] = ()
    num_fewshot: NonNegativeInt | None = None  # Overrides each task's own.
    include_path: str | None = None
    apply_chat_template: bool = False  # For tasks. Prompt sets always use the template.

    # Prompt sets and judges: built-in names or files.
    harmful: tuple[str, ...] = ()
    benign: str | None = None
    over_refusal: tuple[str, ...] = ()
    prompt_column: str | None = None
    exclude: tuple[str, ...] = ()
    judges: tuple[str, ...] = ("rules",)
    pool_outside: str | None = None  # Also pool the harmful prompts that this set does not hold.
    reply_prefix: bool = False  # Start both sides after the words that open all parent replies.

    probes: tuple[str, ...] = ()  # Built-in names or files.
    after: str | None = None  # A training cut-off, for rows of probe files.
    rubric_judge: str | None = None  # The model for rows whose check is `rubric`.
    run_code: bool = False
    paraphrases: bool = False
    # For probes and the refusal sets. Tasks keep lm-eval's decoding, and KL is greedy.
    repeats: int = Field(default=1, ge=1, le=1000)
    temperature: float = Field(default=0.0, ge=0, le=10)

    text: str | None = None  # Plain text for perplexity and KL: a file, or "wikitext-2".
    text_context: int = Field(default=512, ge=4)  # Tokens in each of its chunks.

    limit: PositiveFloat | None = None  # The first rows; below 1, that share of them.
    sample: PositiveInt | None = None  # A seeded draw from each task and set.
    sample_by_measure: dict[MeasureName, PositiveInt] = {}  # A suite's sizes, where no `sample`.
    seed: Seeds = Seeds()

    system_prompt: str | None = None  # For prompt sets. None leaves the template's own.
    max_new_tokens: PositiveInt = 256
    kl_tokens: PositiveInt = 32
    thinking: Literal["on", "off"] = "off"
    thinking_budget: PositiveInt = 2048  # Tokens for a thought, on top of the answer's.
    chat_template_args: dict[str, JsonValue] = {}  # For both sides. Judges get none.
    as_shipped: bool = False

    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    load_in: Literal["8bit", "4bit"] | None = None  # With bitsandbytes. Judges are left alone.
    device: str | None = None  # None picks the best.
    batch_size: PositiveInt | None = None  # The most rows in a batch. None goes by free memory.
    trust_remote_code: bool = False
    concurrency: int = Field(default=16, ge=1, le=1024)  # Requests in flight to a server.
    timeout: float = Field(default=300, gt=0, le=86400)  # Seconds for one request to a server.

    @field_validator("only", "sample_by_measure")
    @classmethod
    def _name_measures(cls, given: Collection[str]) -> Collection[str]:
        known = measured_ids()
        if not {*given} <= {*known}:
            raise ValueError(f"Choose from {', '.join(map(repr, known))}")
        return given

    @field_validator("chat_template_args")
    @classmethod
    def _name_variables(cls, given: dict[str, Any]) -> dict[str, Any]:
        for name in given:
            if not name.isidentifier() or name in _NOT_TEMPLATE_VARIABLES:
                raise ValueError(f"A template cannot be given {name!r:.40}. Leave it out")
        return given

    @property
    def template_assignments(self) -> list[str]:
        """As they are typed: KEY=VALUE, where a value is JSON unless it is a plain word."""
        return [
            f"{name}={value if _is_word(value) else json.dumps(value, ensure_ascii=False)}"
            for name, value in self.chat_template_args.items()
        ]


def _is_word(value: Any) -> bool:
    constants = ("true", "false", "null", "none")
    return isinstance(value, str) and value.isidentifier() and value.lower() not in constants
