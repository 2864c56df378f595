"""Scoring in right-padded batches: from copies of a prefix's cache, or plainly, from nothing.

On an accelerator a pass has a high fixed cost. There, prefixes that only a few rows share (stems)
are fed many at a time. They are cut to one length, since padding would enter a recurrent state.
"""

import copy
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from audit.backends.engine.memory import Budget
from audit.backends.engine.rows import Scored
from audit.backends.engine.runner import Runner
from audit.backends.engine.tree import Reading, branches, fed_tokens

_Fork = Callable[[list[int]], Any]  # Gives a cache with a line for each of these inputs.
_Stem = tuple[int, list[int]]  # Its length, and the inputs that begin with it.


class Prefixes:
    """The model's own caches for the nested prefixes of the row at hand."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._stack: list[tuple[np.ndarray, Any]] = []

    def fork(self, sequence: np.ndarray, stops: tuple[int, ...], copies: int) -> Any:
        """A cache of `sequence` up to the last stop, for `copies` rows. None without stops."""
        cache: Any = None
        start = 0
        for level, stop in enumerate(stops):
            prefix = sequence[:stop]
            if level == len(self._stack) or not np.array_equal(self._stack[level][0], prefix):
                del self._stack[level:]
                ids, last = prefix[None, start:], np.array([stop - start - 1])
                _, cache = self._runner.extend(ids, last, copy.deepcopy(cache), start)
                self._stack.append((prefix, cache))
            cache, start = self._stack[level][1], stop
        cache = copy.deepcopy(cache)
        if stops and copies > 1:
            cache.reorder_cache(self._runner.tensor([0] * copies))
        return cache


def read_forked(runner: Runner, rows: Sequence[Scored], budget: Budget) -> Iterator[Reading]:
    return _read(runner, rows, budget, budget.worth)


def read_plain(runner: Runner, rows: Sequence[Scored], budget: Budget) -> Iterator[Reading]:
    return _read(runner, rows, budget, None)


def _read(
    runner: Runner, rows: Sequence[Scored], budget: Budget, worth: int | None
) -> Iterator[Reading]:
    by_input: dict[bytes, list[int]] = {}
    for index, row in enumerate(rows):
        by_input.setdefault(fed_tokens(row).tobytes(), []).append(index)
    sequences = [np.frombuffer(tokens, np.int32) for tokens in by_input]
    readers = list(by_input.values())
    first_read = [min(len(rows[index].context) for index in same) - 1 for same in readers]
    spans = [range(first, len(ids)) for first, ids in zip(first_read, sequences, strict=True)]

    def read(members: list[int], start: int, fork: _Fork | None) -> Iterator[Reading]:
        for batch, positions in _batches([(m, spans[m]) for m in members], start, budget):
            # Padding follows every token that is read, so a causal model needs no mask for it.
            width = len(sequences[batch[0]])
            padded = [np.pad(sequences[m], (0, width - len(sequences[m])), "edge") for m in batch]
            ids, columns = np.stack(padded)[:, start:], np.array(sorted(positions))
            if fork:
                logits = runner.extend(ids, columns - start, fork(batch), start)[0]
            else:
                logits = runner.plain(ids, columns)
            reads = [
                (line * len(columns) + first + offset, index, token)
                for line, member in enumerate(batch)
                for index in readers[member]
                for first in [np.searchsorted(columns, len(rows[index].context) - 1)]
                for offset, token in enumerate(rows[index].continuation)
            ]
            yield Reading(logits.flatten(0, 1), *np.array(reads).T)
            del logits

    def from_prefix(stops: tuple[int, ...], batch: list[int]) -> Any:
        return prefixes.fork(sequences[batch[0]], stops, len(batch))

    def from_stems(cache: Any, lines: dict[int, int], batch: list[int]) -> Any:
        cache = copy.deepcopy(cache)
        cache.reorder_cache(runner.tensor([lines[member] for member in batch]))
        return cache

    prefixes = Prefixes(runner)
    stemmed = worth is not None and budget.stem > 0
    for stops, members in branches(sequences, first_read, budget.tokens if stemmed else worth):
        start = max(stops, default=0)
        stems = _stems(sequences, first_read, members, start, budget.stem) if stemmed else []
        for lot in _lots(stems, start, budget):
            cut, firsts = lot[-1][0], [own[0] for _, own in lot]
            ids = np.stack([sequences[member][start:cut] for member in firsts])
            _, cache = runner.extend(
                ids, np.array([cut - start - 1]), from_prefix(stops, firsts), start
            )
            lines = {member: line for line, (_, own) in enumerate(lot) for member in own}
            longest_first = sorted(lines, key=lambda member: -len(sequences[member]))
            yield from read(longest_first, cut, functools.partial(from_stems, cache, lines))
            del cache
        taken = {member for _, own in stems for member in own}
        if rest := [member for member in members if member not in taken]:
            yield from read(rest, start, functools.partial(from_prefix, stops) if stops else None)


def _stems(
    sequences: list[np.ndarray], limits: list[int], members: list[int], start: int, worth: int
) -> list[_Stem]:
    """What some of `members` share beyond `start`, longest first."""
    tails = [sequences[member][start:] for member in members]
    groups = branches(tails, [limits[member] - start for member in members], worth)
    stems = [(start + stops[-1], [members[at] for at in own]) for stops, own in groups if stops]
    return sorted(stems, key=lambda stem: -stem[0])


def _lots(stems: list[_Stem], start: int, budget: Budget) -> Iterator[list[_Stem]]:
    """Stems for one pass. What is cut from a stem is fed again for each of its rows."""
    lot: list[_Stem] = []
    repeats = wasted = 0
    for length, own in stems:
        wasted += repeats * (lot[-1][0] - length) if lot else 0
        if lot and (
            wasted > 2 * budget.worth  # A further lot costs two passes.
            or (len(lot) + 1) * (length - start) > budget.tokens
            or len(lot) >= min(budget.rows, budget.joining(length))
        ):
            yield lot
            lot, repeats, wasted = [], 0, 0
        lot.append((length, own))
        repeats += len(own) - 1
    if lot:
        yield lot


def _batches(
    spans: list[tuple[int, range]], start: int, budget: Budget
) -> Iterator[tuple[list[int], set[int]]]:
    """Splits members, longest first and each with the positions it reads, to fit the budget."""
    batch: list[int] = []
    read: set[int] = set()
    width = padding = most = 0
    for member, span in spans:
        count = len(batch) + 1
        if batch and (
            count > budget.rows
            or padding + width - span.stop > budget.worth
            or count * (width - start) > budget.tokens
            or count > most
            or count * len(read.union(span)) > budget.reads
        ):
            yield batch, read
            batch, read = [], set()
        if not batch:
            width, padding = span.stop, 0
            most = min(budget.holds(width), budget.slot_tokens // width)
        padding += width - span.stop
        batch.append(member)
        read.update(span)
    yield batch, read
