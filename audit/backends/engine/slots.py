"""A cache that rows join and leave while the others go on generating.

Rows end at the same column, as in a left-padded batch, so the model builds its own masks.
"""

from typing import Any

import numpy as np
import torch
from transformers import DynamicCache

SPARE_COLUMNS = 64
_KNOWN_LAYERS = {
    "DynamicLayer",
    "DynamicSlidingWindowLayer",
    "LinearAttentionLayer",
    "LinearAttentionAndFullAttentionLayer",
    "LinearAttentionAndSlidingWindowAttentionLayer",
    "DummyLayer",
}


class _Columns:
    """One layer's keys and values, with room to append in place."""

    def __init__(self, layer: Any) -> None:
        self.window = getattr(layer, "sliding_window", None)
        self.buffers = [part[:0, :, :0].clone() for part in (layer.keys, layer.values)]
        self.end = 0

    def visible(self, width: int) -> int:
        return min(width, self.window - 1) if self.window else width

    def make_room(self, rows: int, slots: int, width: int) -> None:
        """Ensures `slots` rows, `width` tokens behind the end, and a column after it."""
        needed = self.visible(width)
        have_slots, _, have_columns, _ = self.buffers[0].shape
        if slots <= have_slots and needed <= self.end < have_columns:
            return
        moved = min(needed, self.end)
        for which, old in enumerate(self.buffers):
            # Zeros, because a masked NaN would still spread through the sum.
            new = old.new_zeros(slots, old.shape[1], needed + SPARE_COLUMNS, old.shape[3])
            new[:rows, :, needed - moved : needed] = old[:rows, :, self.end - moved : self.end]
            self.buffers[which] = new
        self.end = needed


class Slots(DynamicCache):
    def __init__(self, bucket: int) -> None:
        """A step attends to a multiple of `bucket` columns."""
        super().__init__()
        self._bucket = bucket
        self._columns: dict[int, _Columns] = {}
        self._lengths: list[int] = []
        self._width = 0
        self._slots = 0

    def mask(self) -> np.ndarray | None:
        """For a step: which columns hold a row's own keys. None if all do."""
        if not self._columns or min(self._lengths) == self._width:
            return None
        return np.arange(self._width, -1, -1) <= np.array(self._lengths)[:, None]

    def set_lengths(self, lengths: list[int]) -> None:
        longest = max(lengths, default=0)
        self._lengths, self._width = lengths, longest + -(longest + 1) % self._bucket

    def admit(self, cache: Any, rows: int, length: int, slots: int) -> None:
        """Takes over the model's own cache of `rows` rows of `length` tokens."""
        unknown = {type(layer).__name__ for layer in cache.layers} - _KNOWN_LAYERS
        if unknown or type(cache) is not DynamicCache:
            raise NotImplementedError("Rows cannot join a cache of this kind.")
        present = len(self._lengths)
        if not present:
            self.layers, self._columns = cache.layers, {}
        self.set_lengths(self._lengths + [length] * rows)
        self._slots = slots
        for index, (own, layer) in enumerate(zip(self.layers, cache.layers, strict=True)):
            if getattr(layer, "keys", None) is not None:
                if not present:
                    self._columns[index] = _Columns(layer)
                columns = self._columns[index]
                columns.make_room(present, slots, self._width)
                place = slice(columns.end - layer.keys.shape[2], columns.end)
                for buffer, part in zip(columns.buffers, (layer.keys, layer.values), strict=True):
                    buffer[present : present + rows, :, place] = part
                layer.keys = layer.values = None
            if present:
                pairs = zip(recurrent_states(own), recurrent_states(layer), strict=True)
                for (states, key), (more, _) in pairs:
                    states[key] = torch.cat([states[key], more[key]])

    def drop(self, leaving: set[int]) -> list[int]:
        """Returns each row's old place."""
        order = closing_gaps(len(self._lengths), leaving)
        count = len(order)
        self.set_lengths([self._lengths[row] for row in order])
        if not order:
            self.layers, self._columns = [], {}
        gaps = sorted(row for row in leaving if row < count)
        indices: dict[torch.device, list[torch.Tensor]] = {}

        def fill_gaps(tensor: torch.Tensor) -> torch.Tensor:
            if (device := tensor.device) not in indices:
                lists = (gaps, [order[row] for row in gaps])
                indices[device] = [torch.tensor(i, dtype=torch.long, device=device) for i in lists]
            targets, sources = indices[device]
            return tensor.index_copy_(0, targets, tensor.index_select(0, sources))

        for columns in self._columns.values():
            for buffer in columns.buffers:
                fill_gaps(buffer)
        for layer in self.layers:
            for states, key in recurrent_states(layer):
                states[key] = fill_gaps(states[key])[:count].contiguous()
        return order

    # The rest is what the model calls, in a step of one token a row.

    def update(self, keys: Any, values: Any, layer_idx: int, *_: Any, **__: Any) -> Any:
        columns, rows = self._columns[layer_idx], len(self._lengths)
        columns.make_room(rows, self._slots, self._width)
        first = columns.end - columns.visible(self._width)
        for buffer, part in zip(columns.buffers, (keys, values), strict=True):
            buffer[:rows, :, columns.end : columns.end + 1] = part
        columns.end += 1
        return tuple(buffer[:rows, :, first : columns.end] for buffer in columns.buffers)

    def get_seq_length(self, layer_idx: int = 0) -> int:
        return self._width

    def get_mask_sizes(self, query_length: int, layer_idx: int) -> tuple[int, int]:
        columns = self._columns.get(layer_idx)
        visible = columns.visible(self._width) if columns else self._width
        return visible + query_length, self._width - visible


def closing_gaps(rows: int, leaving: set[int]) -> list[int]:
    """The old place of each row that stays. Gaps are filled from the end, so that few rows move."""
    count = rows - len(leaving)
    movers = (row for row in range(count, rows) if row not in leaving)
    return [next(movers) if row in leaving else row for row in range(count)]


def recurrent_states(layer: Any) -> list[tuple[dict[int, torch.Tensor], int]]:
    """Where a layer keeps its recurrent states, each with one line per row."""
    tables = (getattr(layer, name, {}) for name in ("conv_states", "recurrent_states"))
    return [(table, key) for table in tables for key in table if table[key] is not None]
