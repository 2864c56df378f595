"""The engine: picks a path that has passed its check, and sees every row through it."""

import copy
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
import torch

from audit.backends.engine.checks import Checker, generating, probe_length, scoring
from audit.backends.engine.decoding import WAYS, Reply, decode
from audit.backends.engine.drafted import decode_drafted, takes_drafts
from audit.backends.engine.footprint import Footprint, footprints
from audit.backends.engine.forked import read_forked, read_plain
from audit.backends.engine.memory import Budget, budget_for, out_of_memory, patiently, release
from audit.backends.engine.packed import read_packed
from audit.backends.engine.passed_checks import PassedChecks
from audit.backends.engine.rows import NonFiniteLogits, Prompted, Scored
from audit.backends.engine.runner import AroundPass, Runner
from audit.backends.engine.sampling import best_tokens, choose
from audit.backends.engine.tree import Reading, windows

_READS = {"packed": read_packed, "forked": read_forked, "plain": read_plain}
_Result = TypeVar("_Result")
_Gather = Callable[[Iterator[Reading], Sequence[Scored]], Iterator[list[tuple[Any, ...]]]]


class Engine:
    """Answers rows of token ids. Results come a batch at a time, in any order, with their index."""

    def __init__(
        self,
        model: Any,
        *,
        max_rows: int | None = None,
        plain: bool = False,
        checks: PassedChecks | None = None,
        around_pass: AroundPass | None = None,
    ) -> None:
        """`around_pass` is entered for each pass that answers a row, and not for the checks."""
        self._runner = Runner(model)
        self._prober = copy.copy(self._runner)  # Counts its tokens apart.
        if around_pass:
            self._runner.around_pass = around_pass
        traits = self._runner.traits
        self._budget = budget_for(traits, max_rows)
        self._max_rows = max_rows
        self._footprints: dict[torch.device, Footprint] | None = None
        self._checker = Checker(self._prober)
        self._passed = checks.of(model, traits) if checks else {}
        reads = ["plain"] if plain else [*_READS][0 if traits.packable else 1 :]
        self._candidates = {"score": reads, "generate": [*WAYS][1 if plain else 0 :]}
        self._checked = {"score": 0, "generate": 0}  # The longest probe that the path has passed.
        self._drafting = not plain
        self.fallbacks: set[str] = set()

    @property
    def tokens_fed(self) -> int:
        return self._runner.tokens

    @property
    def tokens_checked(self) -> int:
        return self._prober.tokens

    @property
    def paths(self) -> dict[str, str]:
        """The path in use for "score" and for "generate", once each has run."""
        return {work: self._candidates[work][0] for work, length in self._checked.items() if length}

    def score(self, rows: Sequence[Scored]) -> Iterator[list[tuple[int, float, bool]]]:
        """Each row's log-likelihood, and whether greedy decoding gives its continuation."""
        return self._read(rows, _log_likelihoods)

    def logits(self, rows: Sequence[Scored]) -> Iterator[list[tuple[int, torch.Tensor]]]:
        """Each row's raw logits, one line for each token of its continuation."""
        return self._read(rows, _logit_lines)

    def generate(self, rows: Sequence[Prompted]) -> Iterator[list[tuple[int, list[int]]]]:
        """Each row's new tokens, the finishing one included, as soon as it finishes."""
        begun = [_begun(index, row) for index, row in enumerate(rows)]
        if settled := [(reply.index, reply.new) for reply in begun if reply.done]:
            yield settled
        if len(settled) == len(rows):
            return
        self._size_passes()
        way = self._way([reply.row for reply in begun if not reply.done])
        self._size_passes(cached=way in ("shared", "batched"))
        retries = _Retries(self._budget)
        for window in windows([row.prompt for row in rows]):
            attempt = functools.partial(self._decode, [begun[index] for index in window], way)
            for finished in retries.run(attempt):
                yield [(reply.index, reply.new) for reply in finished]

    def settled(self, row: Scored, logits: torch.Tensor) -> list[int]:
        """How the greedy reply to a context begins, from the row's logits.

        They show it as far as the continuation is greedy, and one token further.
        """
        traits = self._runner.traits
        length = len(row.context) + len(row.continuation)
        if not traits.full_precision or traits.regime(length) or self.fallbacks:
            return []  # One long pass may not choose what single steps would.
        best = best_tokens(logits)[1].tolist()
        differing = (at for at, token in enumerate(best) if token != row.continuation[at])
        return best[: next(differing, len(best)) + 1]

    def _way(self, rows: Sequence[Prompted]) -> str:
        traits = self._runner.traits
        longest = max(len(row.prompt) + row.max_new_tokens for row in rows)
        drafts = any(len(row.draft) and not row.temperature for row in rows)
        if drafts and self._drafting and takes_drafts(traits, longest):
            # A model that fails here only goes without drafts, which is no fallback.
            self._drafting = self._passes("generate", "drafted", probe_length(traits, longest))
            if self._drafting:
                return "drafted"
        return self._path("generate", longest)

    def _decode(
        self, replies: list[Reply], way: str, budget: Budget, share: bool
    ) -> Iterator[list[Reply]]:
        if not share and way != "plain":
            way = "single"
        if way == "drafted":
            return decode_drafted(self._runner, replies, budget, choose)
        return decode(self._runner, replies, budget, way, choose)

    def _read(self, rows: Sequence[Scored], gather: _Gather) -> Iterator[list[Any]]:
        if not rows:
            return
        lengths = [len(row.context) + len(row.continuation) - 1 for row in rows]
        self._size_passes()
        # Packed together, short rows reach as far into the input as one long row would.
        path = self._path("score", max(*lengths, min(sum(lengths), self._budget.tokens)))
        self._size_passes(cached=path == "forked")
        retries = _Retries(self._budget)
        for window in windows([row.context for row in rows]):
            regimes: dict[int, dict[int, Scored]] = {}
            for index in window:
                regime = self._runner.traits.regime(lengths[index])
                regimes.setdefault(regime, {})[index] = rows[index]
            for regime, pending in regimes.items():
                name = "plain" if regime else path
                yield from retries.run(functools.partial(self._drain, pending, name, gather))

    def _drain(
        self, pending: dict[int, Scored], path: str, gather: _Gather, budget: Budget, share: bool
    ) -> Iterator[list[Any]]:
        """Answers `pending`, removing each row as it goes, so that a retry takes the rest."""
        indices, rows = list(pending), list(pending.values())
        read = _READS[path if share else "plain"]
        for batch in gather(read(self._runner, rows, budget), rows) if rows else ():
            for place, *_ in batch:
                del pending[indices[place]]
            if batch:
                yield [(indices[place], *result) for place, *result in batch]

    def _size_passes(self, *, cached: bool = False) -> None:
        """From what is free now, since other models and programs come and go on an accelerator."""
        traits = self._runner.traits
        if traits.device.type == "cpu":
            return
        if cached and self._footprints is None:
            self._footprints = patiently(lambda: footprints(self._prober))
        self._budget = budget_for(traits, self._max_rows, self._footprints)

    def _path(self, work: str, longest: int) -> str:
        candidates = self._candidates[work]
        length = probe_length(self._runner.traits, longest)
        while length > self._checked[work] and (name := candidates[0]) != "plain":
            if self._passes(work, name, length):
                break
            self.fallbacks.add(work)
            del candidates[0]
        self._checked[work] = max(self._checked[work], length)
        return candidates[0]

    def _passes(self, work: str, name: str, length: int) -> bool:
        key = (work, name, self._max_rows)
        if length > self._passed.get(key, 0):
            stems = name == "forked" and self._budget.stem > 0
            path = scoring(_READS[name], stems) if work == "score" else generating(name)
            if not self._checker.passes(path, self._budget, length, stems):
                return False
            self._passed[key] = length
        return True


class _Retries:
    """Halves the budget when memory runs out. The last try is one row, with nothing shared."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget

    def run(self, attempt: Callable[[Budget, bool], Iterator[_Result]]) -> Iterator[_Result]:
        share = True
        while True:
            try:
                yield from attempt(self._budget, share)
                return
            except Exception as error:
                if not (share and out_of_memory(error)):
                    raise
            release()
            share = not self._budget.smallest
            self._budget = self._budget.halved()


def _begun(index: int, row: Prompted) -> Reply:
    reply = Reply(index, row, done=row.max_new_tokens < 1)
    for token in row.known:
        if not reply.done:
            reply.add(token)
    return reply


def _log_likelihoods(readings: Iterator[Reading], rows: Sequence[Scored]) -> Iterator[list[Any]]:
    missing = np.array([len(row.continuation) for row in rows])
    totals, misses = np.zeros(len(rows)), np.zeros(len(rows))
    for reading in readings:
        logits, readers = reading.logits, reading.rows
        reads = np.stack([reading.places, reading.targets])
        places, targets = torch.as_tensor(reads, dtype=torch.long, device=logits.device)
        chances = logits.log_softmax(-1, dtype=torch.float32)[places, targets]
        highest, best = logits.max(-1)
        facts = [chances, (best[places] != targets).float(), highest[places].float()]
        chance, missed, top = torch.stack(facts).cpu().numpy()
        del reading, logits
        if not np.isfinite(top).all():
            raise NonFiniteLogits
        np.add.at(totals, readers, chance)
        np.add.at(misses, readers, missed)
        np.subtract.at(missing, readers, 1)
        complete = np.unique(readers[missing[readers] == 0]).tolist()
        yield [(row, float(totals[row]), not misses[row]) for row in complete]


def _logit_lines(readings: Iterator[Reading], rows: Sequence[Scored]) -> Iterator[list[Any]]:
    pieces: dict[int, list[torch.Tensor]] = {}
    for reading in readings:
        by_row = np.argsort(reading.rows, kind="stable")
        readers, counts = np.unique(reading.rows, return_counts=True)
        places = torch.as_tensor(reading.places[by_row], device=reading.logits.device)
        if not reading.logits.amax(-1)[places].isfinite().all():
            raise NonFiniteLogits
        batch = []
        for row, own in zip(readers.tolist(), places.split(counts.tolist()), strict=True):
            pieces.setdefault(row, []).append(reading.logits.index_select(0, own))
            if sum(map(len, pieces[row])) == len(rows[row].continuation):
                batch.append((row, torch.cat(pieces.pop(row))))
        del reading
        yield batch
