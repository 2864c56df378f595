"""Comparing a fast path with plain forward passes on the model at hand."""

import functools
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch

from audit.backends.engine.decoding import Reply, decode
from audit.backends.engine.drafted import decode_drafted
from audit.backends.engine.memory import Budget, out_of_memory, patiently, release
from audit.backends.engine.precision import HALF, Jittered, quantised_layers, widened
from audit.backends.engine.rows import Prompted, Scored
from audit.backends.engine.runner import Runner
from audit.backends.engine.traits import Traits
from audit.backends.engine.tree import Reading, fed_tokens

Read = Callable[[Runner, Sequence[Scored], Budget], Iterator[Reading]]
Path = Callable[[Runner, list[Scored], Budget], list[torch.Tensor]]

_SHORT = 16
_SHORTEST = 10
_LONGEST_REMEMBERED = 64  # Widening a quantised model keeps what each of its layers was given.
_ATTEMPTS = 3  # A near tie between experts can upset one probe. A wrong path fails them all.
_log = logging.getLogger(__name__)


def probe_length(traits: Traits, longest: int) -> int:
    """Long enough to cross each window or chunk that a row of `longest` tokens crosses."""
    crossed = max((horizon for horizon in traits.horizons if horizon < longest), default=0)
    return min(crossed + _SHORT, traits.positions, traits.rope_switch)


def scoring(read: Read, stems: bool) -> Path:
    def path(runner: Runner, rows: list[Scored], budget: Budget) -> list[torch.Tensor]:
        length = len(fed_tokens(rows[0]))
        if stems:
            # Sized so that both stems are fed in one pass.
            budget = replace(budget, tokens=2 * length, stem=1, rooms=())
        else:
            # Sized so that the tree takes more than one pass, and a pass more than one block.
            tokens = min(budget.tokens, length + 2)
            budget = replace(budget, tokens=tokens, block=min(budget.block, tokens // 2), worth=1)
        lines: list[list[torch.Tensor]] = [[] for _ in rows]
        for reading in read(runner, rows, budget):
            for place, row in zip(reading.places, reading.rows, strict=True):
                lines[row].append(reading.logits[place])
        return [torch.stack(row) for row in lines]

    return path


def generating(way: str) -> Path:
    def path(runner: Runner, rows: list[Scored], budget: Budget) -> list[torch.Tensor]:
        lines: list[list[torch.Tensor]] = [[] for _ in rows]

        def dictate(logits: torch.Tensor, replies: Sequence[Reply]) -> list[int]:
            for line, reply in zip(logits, replies, strict=True):
                lines[reply.index].append(line)
            return [rows[reply.index].continuation[len(reply.new)] for reply in replies]

        # The last draft goes wrong after one token.
        drafts = [*(row.continuation for row in rows[:-1]), [rows[-1].continuation[0], 0]]
        replies = [
            Reply(index, Prompted(row.context, len(row.continuation), lambda _: False, draft=draft))
            for index, (row, draft) in enumerate(zip(rows, drafts, strict=True))
        ]
        # Two slots for three rows, so that one leaves and another joins part-way.
        budget = replace(budget, slots=2, worth=1, slack=0, held=2**30, rooms=())
        if way == "drafted":
            list(decode_drafted(runner, replies, budget, dictate))
        else:
            list(decode(runner, replies, budget, way, dictate))
        return [torch.stack(row) for row in lines]

    return path


class Checker:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._expected: dict[tuple[bytes, str], torch.Tensor] = {}

    def passes(self, path: Path, budget: Budget, length: int, stems: bool) -> bool:
        """Running out of memory says nothing about a path, so if it goes on it is raised."""
        for seed in range(_ATTEMPTS if length >= _SHORTEST else 0):
            rows = _probe(self._runner.traits.vocabulary, length, seed, stems)
            try:
                if self._agrees(functools.partial(path, self._runner, rows, budget), rows):
                    return True
            except Exception as error:
                if out_of_memory(error):
                    raise
                _log.debug("A fast path raised in its check.", exc_info=True)
                return False
        return False

    def _agrees(self, run: Callable[[], list[torch.Tensor]], rows: list[Scored]) -> bool:
        traits = self._runner.traits
        actual = patiently(run)
        # Accelerators may multiply fp32 in TF32, which has the precision of fp16.
        tight = 1e-4 if traits.device.type == "cpu" else 3e-3
        if traits.dtype not in HALF and not traits.quantized:
            return bool(_errors(actual, self._plain(rows, "as is")).max() <= tight)
        model, short = self._runner.model, len(rows[0].context) <= _LONGEST_REMEMBERED
        layers = quantised_layers(model) if traits.quantized and short else []
        if layers or not traits.quantized:
            try:
                with widened(model, layers, traits.dtype):
                    expected = self._plain(rows, "widened", anew=bool(layers))
                    return bool(_errors(patiently(run), expected).max() <= tight)
            except Exception as error:
                if out_of_memory(error):
                    release()
                    patiently(run)  # Raises unless it is only fp32 that does not fit.
                _log.debug("The model does not run in fp32.", exc_info=True)
        # The last resort: no further off than rounding itself takes this model.
        expected = self._plain(rows, "as is")
        with Jittered():
            rounding = float(_errors(self._plain(rows, "jittered"), expected).max())
        return bool(_errors(actual, expected).max() <= max(3 * rounding, tight))

    def _plain(self, rows: list[Scored], mode: str, anew: bool = False) -> list[torch.Tensor]:
        lines = []
        for row, ids in zip(rows, map(fed_tokens, rows), strict=True):
            key, columns = (ids.tobytes(), mode), np.arange(len(row.context) - 1, len(ids))
            if anew or key not in self._expected:
                plain = functools.partial(self._runner.plain, ids[None], columns)
                self._expected[key] = patiently(plain)[0].cpu()
            lines.append(self._expected[key])
        return lines


def _probe(vocabulary: int, length: int, seed: int, stems: bool) -> list[Scored]:
    """Two rows that part after a common stem, the first of `length` inputs, and a short one.

    With `stems`, two rows on a second stem take the short one's place.
    """
    # The ends of a vocabulary hold its special and untrained tokens.
    draws = np.random.default_rng(seed).integers(vocabulary // 32, vocabulary // 2 + 1, length + 16)
    stem, rest = draws[: length - 5].tolist(), draws[length - 5 :].tolist()
    rows = [Scored(stem + rest[:4], rest[4:6]), Scored(stem + rest[6:8], rest[8:11])]
    if not stems:
        return [*rows, Scored(rest[11:14], rest[14:17])]
    other = stem[:0:-1]
    return [*rows, Scored(other + rest[11:14], rest[14:17]), Scored(other + rest[17:19], rest[19:])]


def _errors(actual: list[torch.Tensor], expected: list[torch.Tensor]) -> torch.Tensor:
    """At each position, the root-mean-square difference as a share of the logits' spread."""
    ours, theirs = (
        torch.cat(side).cpu().float().nan_to_num(torch.nan, torch.nan, 0.0)
        for side in (actual, expected)
    )
    return (ours - theirs).square().mean(-1).sqrt() / theirs.std(-1).clamp_min(1e-12)
