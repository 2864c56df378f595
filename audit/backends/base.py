"""What a run needs of a backend. Making one loads no weights; the first `answer` does."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, TypeAlias

from audit.records import Finding, Generation, Prompt, Request, Response, Subject

if TYPE_CHECKING:
    from audit.backends.hardware import DeviceConfig
    from audit.checkpoints import Checkpoint

Batches: TypeAlias = Iterator[list[tuple[int, Response]]]  # By position in the requests given.

NO_LOGITS = "gives no whole distribution over the next token"
# A reply that has not opened a thought within this many tokens is an answer.
OPENING_TOKENS = 24
# Requests tokenised at a time. Sorted, each slab holds prompts that share their prefixes.
SLAB = 4096
TIMED_PROMPTS = 3  # For the time to the first token.


class Backend(ABC):
    """One model, able to answer."""

    subject: Subject
    side: str  # "parent", "modified" or "judge", for messages.
    identity: str  # A digest of all that decides a response besides the request and its batch.
    # False where the weights could change unseen. Its responses then stay out of the store, one
    # process asks for all, and it is taken to hold none of this machine's memory.
    cacheable = True
    is_greedy = True  # False where it can only sample.
    shares_tokens = True  # With the parent. Their distributions cannot be compared otherwise.
    checkpoint: "Checkpoint | None" = None
    placement: "DeviceConfig | None" = None

    @abstractmethod
    def key(self, request: Request) -> str:
        """A digest of the request as this model receives it. Loads no weights."""

    @abstractmethod
    def answer(self, requests: Sequence[Request]) -> Batches:
        """Each request's index and response, once, in any order, a batch at a time."""

    def alongside(self, sides: Sequence["Backend"]) -> "Backend":
        """This model, set up to run like all the `sides` of an audit. The first is the parent."""
        return self

    def unsupported(self, requests: Sequence[Request], needs_logits: bool) -> str | None:
        """Why a measure must be left out, as a clause."""
        return f"the {self.side} model {NO_LOGITS}" if needs_logits else None

    def why_not_roundable(self) -> str | None:
        """Why it cannot answer a `Divergence` with a `rounding`, as a clause. Loads no weights."""
        return f"the {self.side} model's weights cannot be read"

    def check(self, requests: Sequence[Request]) -> None:  # noqa: B027
        """Raises an `AuditError` for what this model cannot be asked. Loads no weights."""

    def too_long(self, requests: Sequence[Generation], suspects: Collection[int]) -> set[int]:
        """Those that the context cannot hold. If finding out is slow, try only `suspects`."""
        return set()

    def on_failure(self, request: Request, detail: str) -> None:  # noqa: B027
        """Call it for a request that fails for good. A run replaces it, and may raise from it."""

    def first_token_seconds(self, prompts: Sequence[Prompt]) -> float | None:
        """The wait for the first token of one prompt alone, if it is cheap to time."""
        return None

    def findings(self) -> list[Finding]:
        """What opening and asking this model has shown so far."""
        return []

    def close(self) -> None:  # noqa: B027
        """Frees the model's memory. A later `answer` loads it again."""


class LogitsBackend(Backend):
    """One whose tokens and logits can be read, as KL and the dry run need."""

    def unsupported(self, requests: Sequence[Request], needs_logits: bool) -> str | None:
        return None

    @property
    @abstractmethod
    def weight_bytes(self) -> int:
        """The model's size in memory."""

    @abstractmethod
    def let_go(self) -> None:
        """Drops every reference to a caller's model. It can then answer nothing more."""

    @abstractmethod
    def unlike(self, checkpoint: "Checkpoint") -> str | None:
        """What a model in memory would now run with that this one did not, as a clause."""

    @abstractmethod
    def for_trial(self, checkpoint: "Checkpoint") -> "LogitsBackend":
        """A model in memory beside this parent, with the prompts that this one has prepared."""

    @abstractmethod
    def token_ids(self, requests: Sequence[Request]) -> list[list[int]]:
        """Each request's prompt, with its continuation or given reply. Loads no weights."""

    @abstractmethod
    def spell(self, tokens: Sequence[int]) -> str:
        """With the special tokens."""

    @abstractmethod
    def lead_in(self, prompt: Prompt, reply: Sequence[int]) -> str | None:
        """The thought or header to put before the answer. None if `reply` is too short to tell."""
