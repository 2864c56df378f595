"""Generation that feeds guessed tokens too, and keeps those that the model itself then chooses."""

from collections.abc import Iterator, Sequence

import numpy as np

from audit.backends.engine.decoding import Batch, Choose, Reply
from audit.backends.engine.guessing import Guesser
from audit.backends.engine.lanes import Lanes
from audit.backends.engine.memory import Budget
from audit.backends.engine.runner import Runner
from audit.backends.engine.traits import Traits


def takes_drafts(traits: Traits, longest: int) -> bool:
    """In half precision, a pass of another shape would round to other replies."""
    return (
        traits.device.type == "cpu"
        and traits.full_precision
        and traits.packable
        and longest < min([traits.rope_switch, *traits.horizons])
    )


def decode_drafted(
    runner: Runner, replies: Sequence[Reply], budget: Budget, choose: Choose
) -> Iterator[list[Reply]]:
    if unfinished := [reply for reply in replies if not reply.done]:
        yield from _DraftedBatch(runner, budget).run(unfinished, choose)


class _DraftedBatch(Batch):
    def __init__(self, runner: Runner, budget: Budget) -> None:
        super().__init__(runner, budget, "shared", 0)
        self.slots = self._lanes = Lanes()
        self._guesser = Guesser(runner.traits.vocabulary)

    def step(self, choose: Choose) -> list[Reply]:
        live = self.live
        runs = [reply.tokens()[reply.fed :].tolist() for reply in live]
        guesses = self._guesser.guesses(live, self.budget)
        runs = [run + guess.tokens for run, guess in zip(runs, guesses, strict=True)]
        reads = np.array([len(guess.tokens) + 1 for guess in guesses])
        ends = np.cumsum([len(run) for run in runs])
        columns = np.concatenate(
            [np.arange(*span) for span in zip(ends - reads, ends, strict=True)]
        )
        logits = self._lanes.step(self.runner, [reply.fed for reply in live], runs, columns)

        lines, chosen = np.cumsum(reads) - reads, [len(reply.new) for reply in live]
        going, depth = list(range(len(live))), 0
        while going:
            self.extend([live[at] for at in going], logits[(lines[going] + depth).tolist()], choose)
            going = [
                at
                for at in going
                if not live[at].done and guesses[at].tokens[depth : depth + 1] == live[at].new[-1:]
            ]
            depth += 1
        for reply, guess, before in zip(live, guesses, chosen, strict=True):
            self._guesser.learn(guess, reply.new[before:])
            reply.fed = reply.length - 1  # The keys of wrong guesses will be written over.
        return [reply for reply in live if reply.done]
