"""Likelihoods from the log-probabilities that a server echoes for a prompt."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import takewhile
from typing import Any

from audit.backends.local.thinking import close_thought
from audit.backends.server.client import Client, Failure
from audit.backends.server.endpoint import attempted
from audit.backends.server.generator import GREETING, conversation, template_arguments
from audit.backends.server.shapes import Detokenised, Echo, Logprobs, Tokens
from audit.records import EMPTY_CONTINUATION, Likelihood, Message, Response
from audit.settings import Settings

_PROBE = Likelihood("The first month of the year is", " January, of course")
_CONTEXTS_KEPT = 256  # An item's choices are asked one after another.
_NO_ECHO = "no log-probabilities for the prompt"


@dataclass(frozen=True, slots=True)
class _Token:
    text: str
    logprob: float | None  # None for the first.
    is_top: bool


class Scorer:
    def __init__(self, client: Client, model: str, settings: Settings) -> None:
        self._client, self._model = client, model
        self._template_arguments = template_arguments(False, settings.chat_template_args)
        self._with_markers = {"skip_special_tokens": False}  # SGLang drops them unless told.
        self._context_ids = lru_cache(_CONTEXTS_KEPT)(self._ids)
        self._context_tokens = lru_cache(_CONTEXTS_KEPT)(self._echo)
        self._rendered = lru_cache(_CONTEXTS_KEPT)(self._render)

    def lacks(self, request: Likelihood) -> str | None:
        """What the server would need for this request, as the end of a sentence about it."""
        if not self._echoes:
            return "gives no log-probabilities for a prompt's tokens"
        if isinstance(request.prompt, str):
            return None if request.prompt.strip() else "cannot score text that has no context"
        return None if self._renders else "cannot score choices after its chat template"

    def answer(self, request: Likelihood) -> Response:
        prompt = request.prompt
        context = prompt if isinstance(prompt, str) else self._rendered(prompt)
        # As in lm-eval: whitespace that ends a context belongs to the word after it.
        head, whole = context.rstrip(), context + request.continuation
        if not self._tokenises:
            return self._by_text(head, whole)
        # A template writes its own start token.
        marked = isinstance(prompt, str)
        before = self._context_ids(head, marked)
        after = self._ids(whole, marked)[len(before) :]
        notes = () if after else (EMPTY_CONTINUATION,)
        after = after or self._ids(whole[len(head) :], False)
        tokens = self._echo((*before, *after))
        return _summed(tokens[-len(after) :] if after else [], [], len(before), notes)

    def _by_text(self, head: str, whole: str) -> Response:
        """The context is sent alone too, since offsets into the text differ between servers."""
        before, tokens = self._context_tokens(head), self._echo(whole)
        agree = (one.text == other.text for one, other in zip(before, tokens, strict=False))
        shared = sum(takewhile(bool, agree))
        # Where one token spans the boundary, this is log P(whole) - log P(context).
        return _summed(tokens[shared:], before[shared:], len(before), ())

    def _echo(self, prompt: str | tuple[int, ...]) -> list[_Token]:
        body = {"prompt": prompt, "echo": True, "logprobs": 1, "max_tokens": 1, "temperature": 0}
        echo = self._client.ask(self._url("completions"), {"model": self._model} | body, Echo)
        found, usage = echo.choices[0].logprobs or Logprobs(), echo.usage
        count = len(found.tokens) - usage.completion_tokens
        sent = usage.prompt_tokens if isinstance(prompt, str) else len(prompt)
        aligned = len(found.tokens) == len(found.token_logprobs) == len(found.top_logprobs)
        # Some leave the start token out. One that ignores `echo` lists only what it wrote.
        if not aligned or count < 1 or count not in (sent, sent - 1):
            raise Failure(_NO_ECHO)
        rows = zip(found.tokens[:count], found.token_logprobs, found.top_logprobs, strict=False)
        return [
            _Token(
                text, logprob, bool(top and logprob is not None and logprob >= max(top.values()))
            )
            for text, logprob, top in rows
        ]

    def _url(self, route: str) -> str:
        address = self._client.address
        return f"{address.base if route == 'completions' else address.root}/{route}"

    def _tokenise(self, body: dict[str, Any]) -> list[int]:
        return self._client.ask(self._url("tokenize"), {"model": self._model} | body, Tokens).tokens

    def _ids(self, text: str, marked: bool) -> list[int]:
        return self._tokenise({"prompt": text, "add_special_tokens": marked})

    def _render(self, messages: tuple[Message, ...]) -> str:
        return close_thought(self._text(self._template_ids(messages)))

    def _template_ids(self, messages: tuple[Message, ...]) -> list[int]:
        asked = {"add_generation_prompt": True} | conversation(messages)
        return self._tokenise(asked | self._template_arguments)

    def _text(self, ids: list[int]) -> str:
        body = {"model": self._model, "tokens": ids} | self._with_markers
        return self._client.ask(self._url("detokenize"), body, Detokenised).text

    @cached_property
    def _tokenises(self) -> bool:
        def scores_ids() -> bool:
            ids = self._ids(str(_PROBE.prompt), True)
            return len(ids) > 2 and bool(self._echo(tuple(ids)))

        return bool(attempted(scores_ids))

    @cached_property
    def _echoes(self) -> bool:
        def works() -> bool:
            self._echo(str(_PROBE.prompt))
            found = self.answer(_PROBE)
            # Zeros in place of log-probabilities would make every choice certain.
            return bool(found.logprob) and found.prompt_tokens > 2

        return bool(attempted(works))

    @cached_property
    def _renders(self) -> bool:
        def keeps_markers() -> bool:
            text = self._text(ids := self._template_ids(GREETING))
            return GREETING[0].content in text and len(self._ids(text, False)) >= len(ids)

        if not self._tokenises:
            return False
        if attempted(keeps_markers):
            return True
        self._with_markers = {}  # A strict server rejects a field that it does not know.
        return bool(attempted(keeps_markers))


def _summed(
    tokens: list[_Token], taken_back: list[_Token], prompt_tokens: int, notes: tuple[str, ...]
) -> Response:
    if not tokens:
        raise Failure("a choice with no tokens")  # Its sum, 0, would beat every other choice.
    total = 0.0
    for sign, row in ((1, tokens), (-1, taken_back)):
        for token in row:
            if token.logprob is None or not token.logprob <= 1e-3:
                raise Failure(_NO_ECHO)
            total += sign * token.logprob
    if math.isnan(total) or total == math.inf:
        raise Failure(_NO_ECHO)
    return Response(
        logprob=total,
        is_greedy=all(token.is_top for token in tokens),
        prompt_tokens=prompt_tokens,
        reply_tokens=len(tokens),
        notes=notes,
    )
