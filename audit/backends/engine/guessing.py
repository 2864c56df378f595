"""Guessing a reply's next tokens: what followed its last ones in its draft, prompt or own text."""

from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from audit.backends.engine.decoding import Reply
from audit.backends.engine.memory import Budget

_LONGEST_MATCH = 16
_MOST_GUESSES = 8  # Attention is padded to the longest run of a step.
_PRIOR_WEIGHT = 16
_LEAST_CHANCE = 0.2  # Even to fill a pass up.
_TOKENS_AT_ONCE = 16  # Filling a pass up to a multiple costs little, and lets shapes repeat.
# What a row's attention and a pass are worth, in tokens fed. Both are set well below their cost,
# because the slowest row decides how many passes there are.
_ROW_COST, _PASS_COST = 0.1, 3


@dataclass(frozen=True)
class Guess:
    tokens: list[int]
    match: int  # How many of the reply's last tokens stood before these where they were found.


class Guesser:
    """Learns how often a match of each length goes on, and so how far a guess is worth feeding."""

    def __init__(self, vocabulary: int) -> None:
        self._vocabulary = vocabulary
        matches = np.arange(_LONGEST_MATCH + 1)
        self._tried = np.full(len(matches), float(_PRIOR_WEIGHT))
        self._right = self._tried * matches / (matches + 2)

    def guesses(self, replies: list[Reply], budget: Budget) -> list[Guess]:
        """For one pass, the likeliest tokens."""
        found = [self._look_up(reply) for reply in replies]
        rates = self._right / self._tried
        chances = np.concatenate([rates[_matches(guess)].cumprod() for guess in found])
        owners = np.repeat(np.arange(len(found)), [len(guess.tokens) for guess in found])
        # A wrong token costs 1, and a right one saves the row's share of a step.
        count = int((chances > 1 / (1 + _ROW_COST + _PASS_COST / len(replies))).sum())
        fed = sum(reply.length - reply.fed for reply in replies)
        count = max(count - (fed + count) % _TOKENS_AT_ONCE, -fed % _TOKENS_AT_ONCE)
        room = max(min(budget.tokens - fed, budget.reads - len(replies)), 0)
        count = min(count, room, int((chances > _LEAST_CHANCE).sum()))
        likeliest = np.argsort(-chances, kind="stable")[:count]
        lengths = np.bincount(owners[likeliest], minlength=len(found))
        return [Guess(one.tokens[:n], one.match) for one, n in zip(found, lengths, strict=True)]

    def learn(self, guess: Guess, chosen: list[int]) -> None:
        for match, guessed, token in zip(_matches(guess), guess.tokens, chosen, strict=False):
            self._tried[match] += 1
            self._right[match] += guessed == token

    def _look_up(self, reply: Reply) -> Guess:
        row = reply.row
        if row.temperature or not len(row.draft):
            return Guess([], 0)
        text = np.array([*row.prompt, *row.draft, -1, *reply.new])
        places, match = np.arange(1, len(text)), 0  # Where a guess could begin.
        for token in reply.tokens()[::-1][:_LONGEST_MATCH]:
            further = places[places > match]
            further = further[text[further - match - 1] == token]
            if not len(further):
                break
            places, match = further, match + 1
        place = places[np.abs(places - reply.length).argmin()]
        most = min(_MOST_GUESSES, row.max_new_tokens - len(reply.new) - 1) if match else 0
        tokens = text[place : place + most].tolist()
        return Guess(list(takewhile(lambda token: 0 <= token < self._vocabulary, tokens)), match)


def _matches(guess: Guess) -> np.ndarray:
    """The length of the match before each token, if those before it were right."""
    return np.minimum(guess.match + np.arange(len(guess.tokens)), _LONGEST_MATCH)
