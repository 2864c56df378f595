"""What a row's cache takes on each device, read from a cache that the model itself has made."""

import sys
from dataclasses import dataclass

import numpy as np
import torch

from audit.backends.engine.runner import Runner
from audit.backends.engine.slots import SPARE_COLUMNS, recurrent_states

_STATE_COPIES = 4  # Of one layer's recurrent state, while a step updates it.


@dataclass(frozen=True)
class Footprint:
    states: int  # Bytes that do not grow with the row.
    keys: tuple[
        tuple[int, int], ...
    ]  # For each layer: bytes a token, and the most tokens it keeps.

    def of(self, length: int) -> int:
        columns = 2 * SPARE_COLUMNS  # One lot to append to, and one from rounding the width up.
        return self.states + sum(size * (min(length, most) + columns) for size, most in self.keys)


def footprints(runner: Runner) -> dict[torch.device, Footprint]:
    """Empty where the model's cache is of no known kind."""
    traits = runner.traits
    if traits.cache_argument is None:
        return {}
    _, cache = runner.extend(np.full((1, 2), traits.vocabulary // 2), np.array([1]), None, 0)
    keys: dict[torch.device, list[tuple[int, int]]] = {}
    states: dict[torch.device, list[int]] = {}
    for layer in getattr(cache, "layers", ()):
        if getattr(layer, "keys", None) is not None and layer.keys.numel():
            size = (layer.keys.nbytes + layer.values.nbytes) // layer.keys.shape[-2]
            most = getattr(layer, "sliding_window", None) or sys.maxsize
            keys.setdefault(layer.keys.device, []).append((size, most))
        for table, name in recurrent_states(layer):
            states.setdefault(table[name].device, []).append(table[name].nbytes)
    # One layer at a time is copied: when it grows, and for each query head unless they are folded.
    copies = 1 if traits.folds else traits.query_groups
    found = {}
    for device in sorted({*keys, *states}, key=str):
        layers, fixed = keys.get(device, []), states.get(device, [0])
        layers += sorted(layers, key=lambda layer: layer[::-1])[-1:] * copies
        found[device] = Footprint(sum(fixed) + _STATE_COPIES * max(fixed), tuple(layers))
    return found
