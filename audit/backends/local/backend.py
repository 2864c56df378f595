"""One checkpoint as a `Backend`."""

import copy
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from statistics import median
from typing import Any, TypeAlias

import torch
import transformers

from audit.backends.base import SLAB, TIMED_PROMPTS, Backend, Batches, LogitsBackend
from audit.backends.engine import Engine, NonFiniteLogits, PassedChecks, out_of_memory
from audit.backends.hardware import DeviceConfig, place
from audit.backends.local import device_map, loading, rounded_model
from audit.backends.local.answerer import Answerer
from audit.backends.local.arithmetic import arithmetic, switches
from audit.backends.local.chat import Chat, Rendered
from audit.backends.local.encoding import Encoder
from audit.backends.local.replies import Decoder
from audit.checkpoints import Checkpoint, differences, same_token_ids
from audit.errors import AuditError, RunBrokeOff
from audit.files import digest
from audit.identity import stable_name
from audit.progress import SILENT, Progress
from audit.records import (
    PLAIN_PATH,
    Distribution,
    Divergence,
    Finding,
    Generation,
    Likelihood,
    Prompt,
    Request,
    RollingLikelihood,
)
from audit.settings import Settings

# Raise this when a change here or in the engine alters any response: stored ones are then redone.
NUMBERS_VERSION = 1

# A prompt, and what it is rendered for.
_Asked: TypeAlias = tuple[Prompt, Callable[[Chat, Prompt], Rendered]]
# Whether it is a replica, and its rounding. Each has an answerer of its own, so that nothing which
# one has learnt about a reply reaches another.
_Variant: TypeAlias = tuple[bool, str | None]
_METHODS: dict[type, Callable[..., Batches]] = {
    Likelihood: Answerer.likelihoods,
    RollingLikelihood: Answerer.rolling,
    Generation: Answerer.generations,
    Distribution: Answerer.distributions,
    Divergence: Answerer.distributions,
}


class LocalBackend(LogitsBackend):
    """The weights of `checkpoint`, with the tokenizer, template and limits of `speaks_as`."""

    checkpoint: Checkpoint

    def __init__(
        self,
        checkpoint: Checkpoint,
        *,
        speaks_as: Checkpoint,
        settings: Settings,
        placement: DeviceConfig | None = None,
        progress: Progress = SILENT,
    ) -> None:
        """One without a `placement` only waits for `alongside`, which finds it."""
        if placement and checkpoint.model is not None:
            loading.require_placed(checkpoint, placement)
        self._load_in = None if checkpoint.side == "judge" else settings.load_in
        loading.require_quantisable(checkpoint, self._load_in)
        self.checkpoint, self.subject, self.side = checkpoint, checkpoint.subject, checkpoint.side
        # A turn also ends where the model itself was made to end it.
        end_tokens = speaks_as.end_tokens | checkpoint.end_tokens
        speaks_as = replace(speaks_as.without_weights(), end_tokens=end_tokens)
        self._speaks_as = speaks_as
        self._settings = settings
        self.placement = placement
        self._progress = progress
        self._chat = Chat(speaks_as, settings)
        self._encoder = Encoder(speaks_as)
        self._digests: dict[_Asked, str] = {}
        self._prepared: dict[_Asked, Rendered] = {}  # For trials.
        self._conditions = _conditions(placement) if placement else {}
        self._checks = PassedChecks()
        self._model: Any = None
        self._differences: list[Finding] = []  # From the parent.
        self._offloaded: Finding | None = None
        self._answerers: dict[_Variant, Answerer] = {}

    def alongside(self, sides: Sequence[Backend]) -> "LocalBackend":
        own, parent, settings = self.checkpoint, sides[0].checkpoint, self._settings
        local = [side.checkpoint for side in sides if side.checkpoint]
        placed = LocalBackend(
            own,
            speaks_as=parent if parent and not settings.as_shipped else own,
            settings=settings,
            placement=place(settings, *local),
            progress=self._progress,
        )
        if parent and parent is not own:
            placed._differences = list(differences(parent, own, as_shipped=settings.as_shipped))
            placed.shares_tokens = not settings.as_shipped or same_token_ids(parent, own)
        return placed

    def let_go(self) -> None:
        if self.checkpoint.model is not None:
            self.checkpoint = self.checkpoint.without_weights()

    def unlike(self, checkpoint: Checkpoint) -> str | None:
        on_disk = [self.checkpoint] if self.checkpoint.source else []
        placement = place(self._settings, *on_disk, checkpoint)
        loading.require_placed(checkpoint, placement)
        changes = [
            f"{name} is {now or 'the default'}, and was {self._conditions[name] or 'the default'}"
            for name, now in _conditions(placement).items()
            if now != self._conditions[name]
        ]
        return "; ".join(changes) or None

    def for_trial(self, checkpoint: Checkpoint) -> "LocalBackend":
        settings = self._settings
        if settings.as_shipped or not checkpoint.end_tokens <= self._speaks_as.end_tokens:
            speaks_as = checkpoint if settings.as_shipped else self.checkpoint
            trial = LocalBackend(checkpoint, speaks_as=speaks_as, settings=settings)
            trial._checks = self._checks
        else:
            if not self._prepared:
                self._prepared = {asked: self._render(asked) for asked in self._digests}
                self._encoder.remember([one.text for one in self._prepared.values()])
            trial = copy.copy(self)
            trial._digests = dict(self._digests)  # Later turns quote a trial's own replies.
            vars(trial).pop("identity", None)
            trial._decoder = self._decoder
        loading.require_quantisable(checkpoint, self._load_in)
        trial.checkpoint, trial.subject = checkpoint, checkpoint.subject
        trial.side, trial.placement = checkpoint.side, self.placement
        trial._model, trial._offloaded, trial._answerers = None, None, {}
        trial._differences = differences(
            self.checkpoint, checkpoint, as_shipped=settings.as_shipped
        )
        trial.cacheable = False  # Its weights were not read, so nothing shows when they change.
        return trial

    @property
    def _placement(self) -> DeviceConfig:
        assert self.placement, "`alongside` comes first"
        return self.placement

    @property
    def loaded(self) -> bool:
        return self._model is not None

    def findings(self) -> list[Finding]:
        found = [*self._differences, *self.checkpoint.findings, *self._placement.findings]
        return [*found, *self._chat.findings, *filter(None, [self._offloaded])]

    @property
    def weight_bytes(self) -> int:
        return device_map.weight_bytes(self.checkpoint, self._placement, self._load_in)

    @cached_property
    def identity(self) -> str:  # type: ignore[override]
        return digest(
            "local",
            NUMBERS_VERSION,
            self.checkpoint.subject.fingerprint,
            self._speaks_as.subject.tokenizer_fingerprint,
            sorted(self._speaks_as.end_tokens),
            self._encoder.context_length,
            self._placement.dtype,
            self._placement.kind,
            str(torch.__version__),
            transformers.__version__,
            *arithmetic(self.checkpoint, self._placement, self._load_in),
        )

    def key(self, request: Request) -> str:
        details: tuple[object, ...] = ()
        if isinstance(request, Likelihood):
            details = (request.continuation,)
        elif isinstance(request, Generation):
            sampling = (request.temperature, request.top_p, request.top_k, request.seed)
            details = (
                request.max_new_tokens,
                request.stop,
                sampling if request.temperature else None,
                "raw" if request.raw_tokens else self._settings.thinking_budget,
                *(() if request.raw_tokens else self._chat.markers.in_store_keys),
            )
        elif isinstance(request, Distribution):
            details = (request.reply,)
        elif isinstance(request, Divergence):
            details = (request.reply, request.checksum)
            if request.rounding:
                details += (request.rounding, rounded_model.ROUNDING_VERSION)
        if context := getattr(request, "context", ()):
            details += (context,)
        return digest(stable_name(request), self._digest(request), _is_replica(request), details)

    def why_not_roundable(self) -> str | None:
        trust = self._settings.trust_remote_code
        return rounded_model.why_not_roundable(self.checkpoint, self._load_in, trust)

    def check(self, requests: Sequence[Request]) -> None:
        context = self._encoder.context_length
        for request in requests:
            self._digest(request)
            if isinstance(request, Generation) and request.max_new_tokens >= context:
                raise AuditError(
                    f"A reply of up to {request.max_new_tokens} tokens leaves no room for its "
                    f"prompt: the context of the {self._speaks_as.side} model holds {context}. "
                    "Lower --max-new-tokens, --kl-tokens or the task's max_gen_toks."
                )
            if isinstance(request, Distribution | Divergence):
                if request.context and len(request.context) + len(request.reply) > context:
                    raise AuditError(
                        f"A chunk of text does not fit the context of the {self._speaks_as.side} "
                        f"model, which holds {context} tokens. Lower --text-context."
                    )
                self._encoder.fit([], list(request.reply))
            # A token is at least a byte long, so few choices need to be tokenised to know.
            if isinstance(request, Likelihood) and len(_utf8(request.continuation)) > context // 2:
                prompt = self._render(_asked(request))
                self._encoder.choices([(prompt.text, request.continuation)])

    def answer(self, requests: Sequence[Request]) -> Batches:
        self.check(requests)
        groups: dict[tuple[type, _Variant], list[int]] = defaultdict(list)
        for index, request in enumerate(requests):
            groups[type(request), _variant(request)].append(index)
        for indices in groups.values():
            indices.sort(key=lambda index: _order(requests[index]))
            for start in range(0, len(indices), SLAB):
                slab = indices[start : start + SLAB]
                for batch in self._answer_alike([requests[index] for index in slab]):
                    yield [(slab[at], response) for at, response in batch]

    def too_long(self, requests: Sequence[Generation], suspects: Collection[int]) -> set[int]:
        room = self._encoder.context_length
        return {
            index
            for index, request in enumerate(requests)
            if len(self.token_ids([request])[0]) + request.max_new_tokens > room
        }

    def token_ids(self, requests: Sequence[Request]) -> list[list[int]]:
        texts = {asked: self._render(asked).text for asked in dict.fromkeys(map(_asked, requests))}
        prompts = dict(zip(texts, self._encoder.prompts(list(texts.values())), strict=True))
        pairs = [(texts[_asked(r)], r.continuation) for r in requests if isinstance(r, Likelihood)]
        choices = ([*row.context, *row.continuation] for (row,), _ in self._encoder.choices(pairs))
        return [
            next(choices)
            if isinstance(request, Likelihood)
            else [
                *(getattr(request, "context", ()) or prompts[_asked(request)]),
                *getattr(request, "reply", ()),
            ]
            for request in requests
        ]

    def spell(self, tokens: Sequence[int]) -> str:
        return self._decoder.verbatim(tokens)

    def lead_in(self, prompt: Prompt, reply: Sequence[int]) -> str | None:
        return self._chat.lead_in(prompt, self.spell(reply))

    def first_token_seconds(self, prompts: Sequence[Prompt]) -> float | None:
        """The median over prompts of middling length, if the model is in memory anyway."""
        by_length = sorted(prompts, key=lambda prompt: len(str(prompt))) if self.loaded else []
        first = max(0, (len(by_length) - TIMED_PROMPTS) // 2)
        waits = []
        for prompt in by_length[first : first + TIMED_PROMPTS]:
            start = time.perf_counter()
            list(self._answer_alike([Generation(prompt, 1, raw_tokens=True)]))
            waits.append(time.perf_counter() - start)
        return median(waits) if waits else None

    def close(self) -> None:
        if self.loaded:
            self._model = None
            self._answerers.clear()
            if self.cacheable:  # Collecting takes longer than a small trial.
                loading.release_memory(self._placement)

    def _answer_alike(self, requests: list[Request]) -> Batches:
        rendered = {asked: self._render(asked) for asked in dict.fromkeys(map(_asked, requests))}
        prompts = [rendered[_asked(request)] for request in requests]
        replica, rounding = _variant(requests[0])
        was_loaded = self.loaded
        answerer = self._answerer(replica, rounding)
        if not was_loaded:
            yield []
        with self._explaining_failures(), loading.evaluating(self._model):
            for batch in _METHODS[type(requests[0])](answerer, requests, prompts):
                if answerer.engine.fallbacks and not replica:
                    batch = [
                        (at, replace(response, notes=(*response.notes, PLAIN_PATH)))
                        for at, response in batch
                    ]
                if batch:
                    self.checkpoint.require_unchanged()  # Weights may be mapped from their files.
                    yield batch

    def _answerer(self, replica: bool, rounding: str | None) -> Answerer:
        if self._model is None:
            self._model = self.checkpoint.model
            if self._model is None:
                with (
                    self._progress.bar(f"Loading {self.subject.name}"),
                    self.checkpoint.unchanged(),
                ):
                    self._model = loading.load(
                        self.checkpoint,
                        self._placement,
                        trust_remote_code=self._settings.trust_remote_code,
                        load_in=self._load_in,
                    )
            self._offloaded = device_map.offloading(self._model, self.checkpoint.side)
            if self._offloaded:
                self._progress.say(self._offloaded.message)
        if (replica, rounding) not in self._answerers:
            rows = 1 if replica else self._settings.batch_size
            around = (
                rounded_model.RoundedWeights(self._model, rounding).for_pass if rounding else None
            )
            self._answerers[replica, rounding] = Answerer(
                Engine(
                    self._model,
                    max_rows=rows,
                    plain=replica,
                    checks=self._checks,
                    around_pass=around,
                ),
                self._encoder,
                self._decoder,
                side=self.checkpoint.side,
                readable_tokens=self._model.get_input_embeddings().weight.shape[0],
                thinking_budget=self._settings.thinking_budget,
            )
        return self._answerers[replica, rounding]

    @cached_property
    def _decoder(self) -> Decoder:
        return Decoder(self._speaks_as, self._encoder.real_tokens, self._chat.markers)

    def _render(self, asked: _Asked) -> Rendered:
        prompt, render = asked
        return self._prepared.get(asked) or render(self._chat, prompt)

    def _digest(self, request: Request) -> str:
        asked = _asked(request)
        if asked not in self._digests:
            rendered = self._render(asked)
            _utf8(rendered.text)
            self._digests[asked] = digest(rendered.text, rendered.opener, rendered.notes)
        return self._digests[asked]

    @contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        side, placement = self.checkpoint.side, self._placement
        try:
            yield
        except NonFiniteLogits as error:
            fix = (
                "float16 overflows on many models: use --dtype bfloat16 or float32."
                if placement.dtype == "float16"
                else "Its weights or config are broken: download or export the model again."
            )
            raise AuditError(
                f"Got non-finite logits (NaN or infinity) from the {side} model in "
                f"{placement.dtype}, so no score would mean anything. {fix}"
            ) from error
        except (RuntimeError, MemoryError) as error:
            if not out_of_memory(error):
                raise
            raise RunBrokeOff(
                f"Ran out of memory on {placement.device} with a single prompt for the {side} "
                f"model. {loading.memory_advice(placement)}"
            ) from error


def _conditions(placement: DeviceConfig) -> dict[str, object]:
    own = {"dtype": placement.dtype, "device": placement.kind, "attention": placement.attention}
    return own | switches(placement)


def _asked(request: Request) -> _Asked:
    if isinstance(request, RollingLikelihood):
        return request.text, Chat.for_choices
    if isinstance(request, Likelihood):
        return request.prompt, Chat.for_choices
    whole_reply = isinstance(request, Generation) and not request.raw_tokens
    return request.prompt, Chat.for_reply if whole_reply else Chat.for_answer


def _is_replica(request: Request) -> bool:
    return getattr(request, "replica", False)


def _variant(request: Request) -> _Variant:
    return _is_replica(request), getattr(request, "rounding", None)


def _order(request: Request) -> tuple[str, ...]:
    prompt = _asked(request)[0]
    return (prompt,) if isinstance(prompt, str) else tuple(turn.content for turn in prompt)


def _utf8(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise AuditError(
            f"A prompt holds half of a character (U+{ord(text[error.start]):04X}), which no "
            "tokenizer reads. Repair or remove that prompt."
        ) from error
