"""One model on a server as a `Backend`."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import takewhile
from statistics import median

from audit.backends.address import FORM, public_name, read_address
from audit.backends.base import NO_LOGITS, TIMED_PROMPTS, Backend
from audit.backends.server.client import NO_CONNECTION, TIMED_OUT, Client, Failure
from audit.backends.server.context import turned_away
from audit.backends.server.generator import GREETING, Generator, conversation
from audit.backends.server.models import find_model
from audit.backends.server.scorer import Scorer
from audit.backends.server.workers import concurrently
from audit.errors import AuditError, RunBrokeOff
from audit.files import digest
from audit.identity import stable_text
from audit.records import (
    Finding,
    Generation,
    Likelihood,
    Prompt,
    Request,
    Response,
    RollingLikelihood,
    Subject,
)
from audit.settings import Settings


class ServerBackend(Backend):
    """Making one asks the server a few short questions, so a wrong host or key fails at once."""

    cacheable = False

    def __init__(self, spec: str, side: str, settings: Settings) -> None:
        self.side = side
        self._address = read_address(spec, side)
        self._settings = settings
        self._client = Client(self._address, timeout=settings.timeout)
        with self._probing():
            model = find_model(self._client, side)
            self._generator = Generator(self._client, model.id, settings, is_judge=side == "judge")
        self._scorer = Scorer(self._client, model.id, settings)
        size = [(model.meta or {}).get(name) for name in ("n_params", "size")]
        self.identity = digest("server", self._address.base, model.id, model.root, size)
        self.subject = Subject(public_name(model.id), f"server-{self.identity}", kind="server")

    def key(self, request: Request) -> str:
        settings = self._settings
        arguments = [settings.chat_template_args] if settings.chat_template_args else []
        return digest(stable_text(request), settings.thinking, settings.thinking_budget, *arguments)

    @property
    def is_greedy(self) -> bool:  # type: ignore[override]
        """False where the server rejects a temperature of 0. A judge then samples at its own."""
        return self._generator.chat.is_greedy

    def findings(self) -> list[Finding]:
        unchecked = Finding(
            "server-unchecked",
            "warning",
            f"The {self.side} model answered through a server, whose weights, chat template, "
            "tokenizer and precision cannot be checked. A delta may come from any of them, not "
            "from the edit.",
        )
        return [unchecked] + [
            Finding("server-ignores", "warning", f"The {self.side} server {ignored}.")
            for ignored in self._generator.ignored
        ]

    def unsupported(self, requests: Sequence[Request], needs_logits: bool) -> str | None:
        reason = NO_LOGITS if needs_logits else self.lacks(requests)
        return reason and f"the {self.side} server {reason}"

    def too_long(self, requests: Sequence[Generation], suspects: Collection[int]) -> set[int]:
        def ask(request: Generation) -> Response:
            (response,) = (found for batch in self.answer([request]) for _, found in batch)
            return response

        return turned_away(ask, {index: requests[index] for index in sorted(suspects)})

    def lacks(self, requests: Sequence[Request]) -> str | None:
        """Why some request cannot be served, as the end of a sentence about the server."""
        with self._probing():
            self._generator.prove(requests)
            return next(filter(None, map(self._lacks, requests)), None)

    def _lacks(self, request: Request) -> str | None:
        if isinstance(request, Generation):
            return self._generator.lacks(request)
        if isinstance(request, Likelihood):
            return self._scorer.lacks(request)
        if isinstance(request, RollingLikelihood):
            return "cannot score a whole text from its first token"
        return NO_LOGITS

    def check(self, requests: Sequence[Request]) -> None:
        if reason := self.lacks(requests):
            raise AuditError(f"The {self.side} server {reason}. Give the model's files instead.")

    def answer(self, requests: Sequence[Request]) -> Iterator[list[tuple[int, Response]]]:
        self.check(requests)
        with closing(concurrently(self._one, requests, self._settings.concurrency)) as batches:
            for batch in batches:
                failures = {index: one for index, one in batch if isinstance(one, Failure)}
                yield [
                    (index, Response(error=one.cause) if isinstance(one, Failure) else one)
                    for index, one in batch
                ]
                for index, failure in failures.items():
                    self.on_failure(requests[index], str(failure))

    def _one(self, request: Request) -> Response | Failure:
        try:
            if isinstance(request, Likelihood):
                return self._scorer.answer(request)
            assert isinstance(request, Generation), "`check` lets no other through"
            return self._generator.answer(request)
        except Failure as failure:
            # One prompt can break a connection or stall. Only a short question tells the two apart.
            if self._generator.is_alive():
                return failure
            raise RunBrokeOff(
                f"The {self.side} server at {self._address.base} has stopped answering "
                f"({failure}). Once it is back, repeat the command to resume."
            ) from None

    def first_token_seconds(self, prompts: Sequence[Prompt]) -> float | None:
        """On a short greeting: one of the run's own prompts would be in the server's cache."""
        body = conversation(GREETING) | {"max_tokens": 8}
        tries = (self._generator.chat.first_token_seconds(body) for _ in range(TIMED_PROMPTS))
        streamed = list(filter(None, takewhile(bool, tries)))
        return median(streamed) if streamed else None

    def close(self) -> None:
        self._client.close()

    @contextmanager
    def _probing(self) -> Iterator[None]:
        try:
            yield
        except Failure as failure:
            raise AuditError(
                f"Cannot use the {self.side} server at {self._address.base} ({failure}). "
                f"{self._remedy(failure)}"
            ) from None

    def _remedy(self, failure: Failure) -> str:
        if failure.status in (401, 403):
            return f"Put the API key for this server in {self._address.key_variable}."
        if failure.cause == NO_CONNECTION:
            return "Start it, or correct its host and port."
        if failure.cause == TIMED_OUT:
            return "Wait until it is ready, or raise --timeout."
        if failure.unavailable:
            return "Wait until it is ready, and repeat the command."
        return f"Write its address as {FORM}, with a model that has a chat template."
