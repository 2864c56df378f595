"""Generation: prompts are read without padding, then join one batch that refills as rows end."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from audit.backends.engine.forked import Prefixes
from audit.backends.engine.memory import Budget
from audit.backends.engine.rows import Prompted
from audit.backends.engine.runner import Runner
from audit.backends.engine.slots import Slots
from audit.backends.engine.tree import branches, joined

# Each gives up one thing: shared prefixes, then the common batch, then the cache.
WAYS = ("shared", "batched", "single", "plain")
_LAST = np.array([0])
_STATE_AS_TOKENS = 512  # A recurrent state takes about the memory of this many tokens' keys.


@dataclass
class Reply:
    index: int
    row: Prompted
    new: list[int] = field(default_factory=list)
    done: bool = False
    fed: int = 0  # How many of its tokens are in the cache.

    @property
    def length(self) -> int:
        return len(self.row.prompt) + len(self.new)

    def tokens(self) -> np.ndarray:
        return joined(self.row.prompt, self.new)

    def add(self, token: int) -> None:
        self.new.append(token)
        ended = self.row.finished(list(self.new))
        self.done = bool(ended) or len(self.new) >= self.row.max_new_tokens

    def next_to_feed(self) -> int:
        past_prompt = self.fed - len(self.row.prompt)
        return self.row.prompt[self.fed] if past_prompt < 0 else self.new[past_prompt]


Choose = Callable[[torch.Tensor, Sequence[Reply]], list[int]]
_Waiting = tuple[tuple[int, ...], Reply]  # With the lengths of its shared prefixes.


def decode(
    runner: Runner, replies: Sequence[Reply], budget: Budget, way: str, choose: Choose
) -> Iterator[list[Reply]]:
    """Yields replies as they finish. After an error, a new call carries on where they stand."""
    regime = runner.traits.regime
    while unfinished := [reply for reply in replies if not reply.done]:
        lowest = min(regime(reply.length) for reply in unfinished)
        alike = [reply for reply in unfinished if regime(reply.length) == lowest]
        yield from Batch(runner, budget, way, lowest).run(alike, choose)


class Batch:
    """Runs replies until each has finished or outgrown its cache."""

    def __init__(self, runner: Runner, budget: Budget, way: str, regime: int) -> None:
        self.runner, self.budget, self.way, self.regime = runner, budget, way, regime
        self.prefixes = Prefixes(runner)
        bucket = budget.bucket if runner.traits.standard_attention else 1
        self.slots: Any = Slots(bucket) if way in ("shared", "batched") else None
        self.cache: Any = self.slots
        self.live: list[Reply] = []

    def run(self, replies: Sequence[Reply], choose: Choose) -> Iterator[list[Reply]]:
        waiting = self._queue(replies)
        while waiting or self.live:
            joining = [waiting.popleft() for _ in range(self._vacancies(waiting))]
            finished = self._take(self._admit(joining), choose) if joining else self.step(choose)
            if finished:
                yield finished
            self._dismiss()

    def step(self, choose: Choose) -> list[Reply]:
        """Moves every live reply on, and returns those that have finished."""
        return self._take(self._feed_one_each(), choose)

    def _take(self, logits: torch.Tensor, choose: Choose) -> list[Reply]:
        """The logits are those of the last replies in the batch."""
        fed = self.live[-len(logits) :]
        lines = [line for line, reply in enumerate(fed) if reply.fed == reply.length]
        ready = [fed[line] for line in lines]
        if ready:
            self.extend(ready, logits if len(lines) == len(fed) else logits[lines], choose)
        return [reply for reply in ready if reply.done]

    @staticmethod
    def extend(replies: list[Reply], logits: torch.Tensor, choose: Choose) -> None:
        for reply, token in zip(replies, choose(logits, replies), strict=True):
            reply.add(token)

    def _queue(self, replies: Sequence[Reply]) -> deque[_Waiting]:
        sequences = [reply.tokens() for reply in replies]
        worth = self.budget.worth if self.way == "shared" and not self.regime else None
        groups = branches(sequences, [len(tokens) - 1 for tokens in sequences], worth)
        return deque((stops, replies[member]) for stops, members in groups for member in members)

    def _vacancies(self, waiting: deque[_Waiting]) -> int:
        if not waiting or self.way == "single":
            return int(not self.live)
        state = _STATE_AS_TOKENS * (self.runner.traits.recurrent and not self.budget.rooms)
        longest = count = most = 0
        for reply in itertools.chain(self.live, (reply for _, reply in waiting)):
            if (length := len(reply.row.prompt) + reply.row.max_new_tokens + state) > longest:
                longest, most = length, self.budget.slots_for(length)
            if count >= most:
                break
            count += 1
        free = max(count - len(self.live), 0)
        # Reading prompts holds up every live row, so a large batch takes several at a time.
        return free if free >= min(len(self.live) // 8, len(waiting)) else 0

    def _admit(self, joining: list[_Waiting]) -> torch.Tensor:
        slots = len(self.live) + len(joining)
        logits = []
        for stops, replies in self._prompt_batches(joining):
            # What a longer prompt has left over goes in with the steps.
            start, end = max(stops, default=0), replies[-1].length
            ids = np.stack([reply.tokens()[:end] for reply in replies])
            if self.way == "plain":
                last = self.runner.plain(ids, _LAST + end - 1)
            else:
                cache, rest = self.prefixes.fork(ids[0], stops, len(ids)), ids[:, start:]
                last, cache = self.runner.extend(rest, _LAST + end - start - 1, cache, start)
                if self.slots is None:
                    self.cache = cache
                else:
                    self.slots.admit(cache, len(ids), end, slots)
            logits.append(last[:, 0])
            for reply in replies:
                reply.fed = end
            self.live += replies
        return torch.cat(logits)

    def _prompt_batches(self, joining: list[_Waiting]) -> list[tuple[tuple[int, ...], list[Reply]]]:
        slack = 0 if self.way == "plain" else self.budget.slack
        batches: list[tuple[tuple[int, ...], list[Reply]]] = []
        for stops, reply in joining:
            if batches and batches[-1][0] == stops:
                replies, start = batches[-1][1], max(stops, default=0)
                if (
                    replies[0].length - slack <= reply.length <= replies[-1].length
                    and (len(replies) + 1) * (reply.length - start) <= self.budget.tokens
                    and len(replies) < self.budget.joining(replies[0].length)
                    and np.array_equal(reply.tokens()[:start], replies[0].tokens()[:start])
                ):
                    replies.append(reply)
                    continue
            batches.append((stops, [reply]))
        return batches

    def _feed_one_each(self) -> torch.Tensor:
        ids = np.array([[reply.next_to_feed()] for reply in self.live])
        positions = np.array([[reply.fed] for reply in self.live])
        mask = None if self.slots is None else self.slots.mask()
        logits, self.cache = self.runner.step(ids, positions, mask, self.cache)
        for reply in self.live:
            reply.fed += not reply.done
        if self.slots is not None:
            self.slots.set_lengths([reply.fed for reply in self.live])
        return logits[:, 0]

    def _dismiss(self) -> None:
        leaving = {
            place
            for place, reply in enumerate(self.live)
            if reply.done
            or self.way == "plain"
            or self.runner.traits.regime(reply.length) != self.regime
        }
        # Finished rows idle until there are several, so that the batch keeps its shape.
        idle = len(self.live) // 8 if self.slots is not None and self.budget.bucket > 1 else 0
        if not leaving or (len(leaving) < idle and all(self.live[at].done for at in leaving)):
            return
        if self.slots is None:
            self.live, self.cache = [], None
        else:
            self.live = [self.live[place] for place in self.slots.drop(leaving)]
