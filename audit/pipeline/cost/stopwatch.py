"""Times a few batches of a model. Nothing that it answers here is stored.

A plain sample would fill no batch and share no prefix. So rates are measured, for the caller to
apply to counted tokens: of reading, of writing in a full batch and alone; and replies' lengths.
"""

import math
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import cast

import numpy as np

from audit.backends.base import SLAB, LogitsBackend
from audit.pipeline.cost.workload import Step, prompt_text, unshared
from audit.records import Distribution, Divergence, Generation, Likelihood, Request, Response

_SHARE = 16  # A sample takes about one part in this many of its step's work.
_FIRST_TOKENS = 512
_STEADY_SECONDS = 1.0
_FEWEST_REPLIES, _MOST_REPLIES = 2, 12
_FEW_BATCHES = 96  # With fewer replies than this, a run takes few more steps than its sample.
_FEWEST_STEPS, _MOST_STEPS = 3, 8
# Rows are padded to the longest. It is halfway through its reply on average, or further once
# rows join at different times.
_USUAL_WIDTH = 0.6
_SHORT_PROMPT = 16
_COUNTING = "".join(f"{number}, " for number in range(10, 100))


def tokens_to_read(backend: LogitsBackend, requests: Sequence[Request]) -> int:
    """With each shared prefix counted once. A scored text's last token is only predicted."""
    ordered, total = sorted(requests, key=prompt_text), 0
    for start in range(0, len(ordered), SLAB):
        slab = ordered[start : start + SLAB]
        rows = zip(slab, backend.token_ids(slab), strict=True)
        total += unshared(
            [np.array(ids if isinstance(r, Generation) else ids[:-1], np.int32) for r, ids in rows]
        )
    return total


@dataclass(frozen=True)
class Lengths:
    """Of a step's replies, in tokens."""

    mean: float
    longest: float


class Stopwatch:
    def __init__(self, backend: LogitsBackend, scratch: Path) -> None:
        self._backend, self._scratch = backend, scratch

    def loading(self, steps: Sequence[Step]) -> float:
        """With the check of the fast paths, which the first request of each kind sets off."""
        first: set[Request] = {
            Generation("A", 2, raw_tokens=True)
            if step.kind is Generation
            else Likelihood("A", " B")
            for step in steps
        }
        return self._timed(list(first))[0]

    def reading(self, step: Step, tokens: int) -> float:
        """Seconds a token, on neighbouring prompts, which share prefixes as in the run."""
        requests = sorted(step.pending.values(), key=prompt_text)
        most = max(1, len(requests) // _SHARE)
        size, tried = min(most, math.ceil(len(requests) * _FIRST_TOKENS / max(tokens, 1))), False
        while True:
            start = (len(requests) - size) // 2
            sample = self._only_read(requests[start : start + size])
            seconds = self._timed(sample)[0]
            # The first try may pay for a longer check of the fast paths, or for a cold kernel.
            if 2 * size > most or (tried and seconds > _STEADY_SECONDS):
                return seconds / max(tokens_to_read(self._backend, sample), 1)
            size, tried = 2 * size, True

    def lengths(self, steps: Sequence[Step]) -> dict[Step, Lengths]:
        """From one batch of sampled replies, which are cut short and extrapolated."""
        part = 2 if sum(len(step.pending) for step in steps) >= _FEW_BATCHES else 4
        samples = {}
        for step in steps:
            requests = cast(list[Generation], list(step.pending.values()))
            count = min(max(len(requests) // _SHARE, _FEWEST_REPLIES), _MOST_REPLIES, len(requests))
            samples[step] = random.Random(0).sample(requests, count)
        cut = [
            replace(request, max_new_tokens=math.ceil(request.max_new_tokens / part), replica=False)
            for sample in samples.values()
            for request in sample
        ]
        responses = iter(self._timed(cut)[1])
        return {
            step: extrapolated(sample, [next(responses) for _ in sample])
            for step, sample in samples.items()
        }

    def writing(self, step: Step, rows: int, lengths: Lengths) -> float:
        """Seconds a token, in a batch of `rows` as wide as the step's will be on average.

        The rows are copies of one prompt, which is read once, and a short one, which makes the
        batch a padded one. Their time up to the first token is subtracted.
        """
        by_length = sorted(step.pending.values(), key=lambda request: -len(prompt_text(request)))
        widest = cast(Generation, by_length[len(by_length) // (rows + 1)])  # Of a typical batch.
        width = len(self._backend.token_ids([widest])[0]) + _USUAL_WIDTH * lengths.longest
        like = replace(widest, stop=(), raw_tokens=True)
        prompts = [self._counting(width)] * (rows - 1) + [self._counting(_SHORT_PROMPT)]
        steps = int(lengths.mean * len(step.pending) / rows / _SHARE)
        steps = min(max(steps, _FEWEST_STEPS), _MOST_STEPS)
        (short, _), (long, replies) = (
            self._timed([replace(like, prompt=text, max_new_tokens=limit) for text in prompts])
            for limit in (1, min(1 + steps, like.max_new_tokens))
        )
        written = sum(reply.reply_tokens - 1 for reply in replies)
        return max(long - short, 0) / written if written > 0 else 0.0

    def _counting(self, tokens: float) -> str:
        """A text of about that length, which a model goes on with."""
        (ids,) = self._backend.token_ids([Generation(_COUNTING, 1)])
        length = math.ceil(tokens * len(_COUNTING) / len(ids))
        return (_COUNTING * math.ceil(length / len(_COUNTING)))[:length].rstrip()

    def _only_read(self, requests: Sequence[Request]) -> list[Request]:
        """Replies stop at their first token, and distributions go to scratch files."""
        ready: list[Request] = []
        for number, request in enumerate(requests):
            file = self._scratch / str(number)
            if isinstance(request, Generation):
                request = replace(request, max_new_tokens=1, raw_tokens=True)
            elif isinstance(request, Distribution):
                request = replace(request, file=file)
            elif isinstance(request, Divergence):
                own = Distribution(request.prompt, request.reply, file, context=request.context)
                _, (written,) = self._timed([own])
                request = replace(request, file=file, checksum=str(written.checksum))
            ready.append(request)
        return ready

    def _timed(self, requests: Sequence[Request]) -> tuple[float, list[Response]]:
        start = time.perf_counter()
        responses = {at: one for batch in self._backend.answer(requests) for at, one in batch}
        return time.perf_counter() - start, [responses[at] for at in range(len(requests))]


def extrapolated(requests: Sequence[Generation], replies: Sequence[Response]) -> Lengths:
    """Replies that were cut short go on ending at the rate of the second half of the sample."""
    answers = [reply.reply_tokens - reply.thought_tokens for reply in replies]
    half = max(answers) / 2
    late = [(n, reply) for n, reply in zip(answers, replies, strict=True) if n > half]
    rate = sum(r.stop != "length" for _, r in late) / max(sum(n - half for n, _ in late), 1)
    expected, longest = [], 0
    for request, reply, length in zip(requests, replies, answers, strict=True):
        room = max(request.max_new_tokens - length, 0) if reply.stop == "length" else 0
        expected.append(reply.reply_tokens + (-math.expm1(-rate * room) / rate if rate else room))
        longest = max(longest, reply.reply_tokens + room)
    return Lengths(fmean(expected), longest)
