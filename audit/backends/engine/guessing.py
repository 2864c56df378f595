"""Guessing a reply's next tokens: what followed its last ones in its draft, prompt or own text."""

from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from audit.backends.engine.decoding import Reply

_LONGEST_MATCH = 16
_MOST_GUESSES = 12  # Attention is padded to the longest run of a step.
_PRIOR_WEIGHT = 16
# On a CPU, in the time of one more token in a pass: a row's attention, and the pass itself.
_ROW_COST, _PASS_COST = 0.4, 20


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

    def guesses(self, replies: list[Reply], room: int) -> list[Guess]:
        """At most `room` tokens in all, the likeliest ones."""
        found = [self._look_up(reply) for reply in replies]
        rates = self._right / self._tried
        chances = [rates[_matches(guess)].cumprod() for guess in found]
        # A wrong token costs 1, and a right one saves the row's share of a step.
        least = 1 / (1 + _ROW_COST + _PASS_COST / len(replies))
        ranked = np.sort(np.concatenate(chances))[::-1]
        least = max([least, *ranked[room : room + 1]])
        return [
            Guess(guess.tokens[: (own > least).sum()], guess.match)
            for guess, own in zip(found, chances, strict=True)
        ]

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
