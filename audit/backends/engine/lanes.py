"""A cache whose rows take different numbers of tokens in one step, and can take some back.

Each token's keys lie at its position. A step is fed as one row, under an attention of its own.
"""

from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from transformers import AttentionInterface, AttentionMaskInterface

from audit.backends.engine.attention import folded_sdpa, needs_eager, swapped_attention
from audit.backends.engine.runner import Runner
from audit.backends.engine.slots import SPARE_COLUMNS, closing_gaps

_NAME = "audit_lanes"
_current: ContextVar["_Step"] = ContextVar(_NAME)


class Lanes:
    """Only for models whose every layer attends to all earlier tokens."""

    def __init__(self) -> None:
        self._layers: list[list[torch.Tensor]] = []  # Keys and values.
        self._rows = 0

    def admit(self, cache: Any, rows: int, length: int, slots: int) -> None:
        """Takes over the model's own cache of `rows` rows of `length` tokens."""
        parts = [(layer.keys, layer.values) for layer in cache.layers]
        if not self._rows:
            self._layers = [[part[:0, :, :0].clone() for part in pair] for pair in parts]
        self._make_room(slots, length)
        for buffers, pair in zip(self._layers, parts, strict=True):
            for buffer, part in zip(buffers, pair, strict=True):
                buffer[self._rows : self._rows + rows, :, :length] = part
        self._rows += rows

    def drop(self, leaving: set[int]) -> list[int]:
        """Returns each row's old place."""
        order = closing_gaps(self._rows, leaving)
        self._rows = len(order)
        for place in (row for row in leaving if row < self._rows):
            for buffers in self._layers:
                for buffer in buffers:
                    buffer[place] = buffer[order[place]]
        return order

    def step(
        self, runner: Runner, starts: Sequence[int], runs: Sequence[list[int]], columns: np.ndarray
    ) -> torch.Tensor:
        """Feeds each row its run of tokens from its start on. `columns` count through all runs."""
        step = _Step(starts, [len(run) for run in runs])
        self._make_room(self._rows, step.width)
        step.layers = iter(self._layers)
        ids, positions = np.concatenate(runs)[None], step.positions.numpy()[None]
        token = _current.set(step)
        try:
            with swapped_attention(runner.traits.config, _NAME):
                # Without a mask, transformers takes each drop in position for a new document.
                mask = np.ones_like(ids, bool)
                return runner.feed(ids, columns, positions, mask, use_cache=False)[0][0]
        finally:
            _current.reset(token)

    def _make_room(self, slots: int, width: int) -> None:
        have_slots, _, have_width, _ = self._layers[0][0].shape
        if slots <= have_slots and width <= have_width:
            return
        width = have_width if width <= have_width else width + SPARE_COLUMNS
        for buffers in self._layers:
            for which, old in enumerate(buffers):
                # Zeros, because a masked NaN would still spread through the sum.
                new = old.new_zeros(slots, old.shape[1], width, old.shape[3])
                new[: self._rows, :, :have_width] = old[: self._rows]
                buffers[which] = new


class _Step:
    layers: Iterator[list[torch.Tensor]]

    def __init__(self, starts: Sequence[int], counts: list[int]) -> None:
        first, self.depth = torch.tensor(starts), max(counts)
        self.rows, self.offsets = (
            (torch.arange(self.depth) < torch.tensor(counts)[:, None]).nonzero().T
        )
        self.positions = first[self.rows] + self.offsets
        self.width = int(self.positions.max()) + 1
        hidden = torch.arange(self.width) > (first[:, None] + torch.arange(self.depth))[..., None]
        self.mask = torch.zeros(hidden.shape).masked_fill_(hidden, -torch.inf)[:, None]

    def attend(
        self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scaling: float | None
    ) -> torch.Tensor:
        count, heads, seen = len(self.mask), query.shape[1], []
        for buffer, part in zip(next(self.layers), (key, value), strict=True):
            buffer[self.rows, :, self.positions] = part[0].transpose(0, 1)
            seen.append(buffer[:count, :, : self.width])
        # Runs are padded to the longest, and what a spare query gives is thrown away.
        queries = query.new_zeros(count, heads, self.depth, query.shape[3])
        queries[self.rows, :, self.offsets] = query[0].transpose(0, 1)
        if self.mask.shape[2] != (lines := heads // key.shape[1] * self.depth):
            self.mask = self.mask[:, :, : self.depth].repeat(1, 1, lines // self.depth, 1)
        output, _ = folded_sdpa(None, queries, seen[0], seen[1], self.mask, scaling)
        return output[self.rows, self.offsets][None]


def _attend(
    module: Any, query: Any, key: Any, value: Any, attention_mask: Any, **options: Any
) -> tuple[torch.Tensor, None]:
    if needs_eager(options):
        raise NotImplementedError("This attention is more than a softmax of products.")
    return _current.get().attend(query, key, value, options.get("scaling")), None


AttentionInterface.register(_NAME, _attend)
AttentionMaskInterface.register(_NAME, lambda **_: None)
