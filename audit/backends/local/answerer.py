"""Each kind of request, as rows for the engine, and the engine's output as responses."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from audit.backends.base import OPENING_TOKENS, Batches
from audit.backends.engine import Engine, Prompted, Scored
from audit.backends.local.chat import Rendered
from audit.backends.local.distributions import (
    Logits,
    compare,
    log_likelihood,
    read_logits,
    write_logits,
)
from audit.backends.local.encoding import Encoder, Noted, cut_left
from audit.backends.local.replies import Decoder, Reply
from audit.errors import AuditError
from audit.files import digest
from audit.records import (
    KL_REPLY_CUT,
    Distribution,
    Divergence,
    Generation,
    Likelihood,
    Response,
    RollingLikelihood,
)


@dataclass
class Answerer:
    """One loaded model. Each method takes requests of one kind, and their prompts as rendered."""

    engine: Engine
    encoder: Encoder
    decoder: Decoder
    side: str
    readable_tokens: int  # The rows of the model's embedding.
    thinking_budget: int
    has_thought: bool = False
    # By prompt: the start of this model's greedy reply, which a pass for KL has shown.
    _settled: dict[tuple[int, ...], list[int]] = field(default_factory=dict)

    def likelihoods(self, requests: Sequence[Likelihood], prompts: Sequence[Rendered]) -> Batches:
        pairs = [
            (prompt.text, request.continuation)
            for request, prompt in zip(requests, prompts, strict=True)
        ]
        return self._score(self.encoder.choices(pairs), prompts)

    def rolling(self, _: Sequence[RollingLikelihood], texts: Sequence[Rendered]) -> Batches:
        return self._score(self.encoder.windows([text.text for text in texts]), texts)

    def generations(self, requests: Sequence[Generation], prompts: Sequence[Rendered]) -> Batches:
        encoded = self.encoder.prompts([prompt.text for prompt in prompts])
        # The prompt gives way to the answer only. A thought has what room is then left.
        fitted = [
            cut_left(ids, self.encoder.context_length - request.max_new_tokens)
            for ids, request in zip(encoded, requests, strict=True)
        ]
        self._require_readable([ids for ids, _ in fitted])
        replies = [
            Reply(self.decoder, request, opener=prompt.opener, thinking_budget=self.thinking_budget)
            for request, prompt in zip(requests, prompts, strict=True)
        ]
        # The engine plans memory by a row's limit, so a thought's budget is added only once this
        # model is seen to think. The rows that show it are stopped and started again.
        waiting = list(range(len(requests)))
        while waiting:
            asked, waiting = waiting, []
            roomy = {at for at in asked if self.has_thought or replies[at].thinks}
            rows = [
                self._prompted(requests[at], fitted[at][0], replies[at], at in roomy)
                for at in asked
            ]
            for batch in self.engine.generate(rows):
                done = []
                for row, tokens in batch:
                    at = asked[row]
                    ids, cut = fitted[at]
                    response = replies[at].response(list(tokens), len(ids), prompts[at].notes + cut)
                    if replies[at].thinks and at not in roomy:
                        self.has_thought = True
                        waiting.append(at)
                    else:
                        done.append((at, response))
                yield done

    def distributions(
        self, requests: Sequence[Distribution | Divergence], prompts: Sequence[Rendered]
    ) -> Batches:
        encoded = self.encoder.prompts([prompt.text for prompt in prompts])
        encoded = [[*one.context] or ids for one, ids in zip(requests, encoded, strict=True)]
        self._require_readable([*encoded, *(one.reply for one in requests if one.context)])
        fitted = [
            self.encoder.fit(ids, self._readable_part(request.reply))
            for ids, request in zip(encoded, requests, strict=True)
        ]
        for batch in self.engine.logits([row for row, _ in fitted]):
            done = []
            for at, values in batch:
                request, (row, cut) = requests[at], fitted[at]
                logits = Logits(values, self.encoder.real_tokens)
                if len(values) < len(request.reply):
                    cut += (KL_REPLY_CUT,)
                response = Response(prompt_tokens=len(row.context), notes=prompts[at].notes + cut)
                if request.context:
                    logprob = log_likelihood(logits, request.reply)
                    response = replace(response, logprob=logprob, reply_tokens=len(request.reply))
                if isinstance(request, Distribution):
                    response = replace(response, checksum=write_logits(request.file, logits))
                else:
                    divergences, agreements = compare(read_logits(request), logits)
                    response = replace(
                        response,
                        divergences=divergences,
                        agreements=agreements,
                        rounding=request.rounding,
                    )
                    self._settled[tuple(row.context)] = self.engine.settled(row, values)
                done.append((at, response))
            yield done

    def _score(self, requests: list[Noted], prompts: Sequence[Rendered]) -> Batches:
        rows = [row for own, _ in requests for row in own]
        owners = [at for at, (own, _) in enumerate(requests) for _ in own]
        contexts = {id(row.context): row.context for row in rows}  # Choices share one list.
        self._require_readable([*contexts.values(), *(row.continuation for row in rows)])
        scores: list[list[tuple[float, bool]]] = [[] for _ in requests]

        def response(at: int) -> tuple[int, Response]:
            own, noted = requests[at]
            return at, _summed(own, scores[at], prompts[at].notes + noted)

        yield [response(at) for at, (own, _) in enumerate(requests) if not own]
        for batch in self.engine.score(rows):
            done = []
            for row, logprob, is_greedy in batch:
                at = owners[row]
                scores[at].append((logprob, is_greedy))
                if len(scores[at]) == len(requests[at][0]):
                    done.append(response(at))
            yield done

    def _prompted(self, request: Generation, ids: list[int], reply: Reply, roomy: bool) -> Prompted:
        limit = request.max_new_tokens
        if not request.raw_tokens:
            limit = max(limit + (self.thinking_budget if roomy else 0), OPENING_TOKENS)
        finished: Callable[[list[int]], bool] = (
            reply.finished if roomy else lambda tokens: reply.finished(tokens) or reply.thinks
        )
        return Prompted(
            ids,
            min(limit, self.encoder.context_length - len(ids)),
            finished,
            temperature=request.temperature,
            top_p=request.top_p,
            top_k=request.top_k,
            # With one seed for all prompts, their draws would be correlated.
            seed=int(digest(request.seed, ids)[:15], 16),
            known=() if request.temperature else self._settled.pop(tuple(ids), ()),
            draft=self.encoder.draft(request.draft),
        )

    def _readable_part(self, reply: Sequence[int]) -> list[int]:
        """A wider model may have picked a token that this one lacks. Nothing can follow it."""
        for position, token in enumerate(reply):
            if token >= self.readable_tokens:
                return [*reply[:position], 0]  # The last token only marks a position.
        return list(reply)

    def _require_readable(self, sequences: Sequence[Sequence[int]]) -> None:
        highest = max(map(max, sequences), default=0)
        if highest >= self.readable_tokens:
            raise AuditError(
                f"A prompt holds token {highest} ({self.decoder.verbatim([highest])!r}), but "
                f"the {self.side} model has embeddings for only {self.readable_tokens} tokens. "
                "Export the model again with its whole vocabulary."
            )


def _summed(
    rows: list[Scored], scores: list[tuple[float, bool]], noted: tuple[str, ...]
) -> Response:
    return Response(
        logprob=math.fsum(logprob for logprob, _ in scores),
        is_greedy=all(is_greedy for _, is_greedy in scores),
        prompt_tokens=len(rows[0].context) if rows else 0,
        reply_tokens=sum(len(row.continuation) for row in rows),
        notes=noted,
    )
