"""Scoring with each node of the prefix tree fed once, for models that only have attention.

A pass takes a run of nodes as one row. For its duration the model's attention is replaced by
one that shows each node its ancestors, and keeps the keys and values that later passes need.
"""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from transformers import AttentionInterface, AttentionMaskInterface

from audit.backends.engine.attention import folded_sdpa, needs_eager, swapped_attention
from audit.backends.engine.memory import Budget
from audit.backends.engine.rows import Scored
from audit.backends.engine.runner import Runner
from audit.backends.engine.traits import Traits
from audit.backends.engine.tree import Reading, Tree

_NAME = "audit_tree"
_current: ContextVar["_Pass"] = ContextVar(_NAME)

_Held = dict[int, tuple[torch.Tensor, torch.Tensor]]


def read_packed(runner: Runner, rows: Sequence[Scored], budget: Budget) -> Iterator[Reading]:
    tree = Tree(rows)
    held: _Held = {}
    ancestors = np.empty(0, np.int64)
    start = 0
    while start < tree.size:
        end = _end_of_pass(tree, start, budget)
        reads = slice(*np.searchsorted(tree.read_nodes, [start, end]))
        columns, places = np.unique(tree.read_nodes[reads] - start, return_inverse=True)
        this = _Pass(tree, ancestors, range(start, end), held, budget, runner.traits)
        token = _current.set(this)
        try:
            with swapped_attention(runner.traits.config, _NAME):
                logits, _ = runner.feed(
                    tree.tokens[None, start:end],
                    columns if len(columns) else np.array([end - start - 1]),
                    tree.positions[None, start:end],
                    # Without a mask, transformers takes each drop in position for a new document.
                    np.ones((1, end - start), bool),
                    use_cache=False,
                )
        finally:
            _current.reset(token)
        if not this.calls:
            raise NotImplementedError("The model does not use transformers' attention interface.")
        ancestors, start = this.nodes[this.kept], end
        if len(columns):
            yield Reading(logits[0], places, tree.read_rows[reads], tree.read_targets[reads])
        del logits, this


def _end_of_pass(tree: Tree, start: int, budget: Budget) -> int:
    read = np.searchsorted(tree.read_nodes, start) + budget.reads
    row = np.searchsorted(tree.row_starts, start, side="right") - 1 + budget.rows
    ends = [*tree.read_nodes[read : read + 1], *tree.row_starts[row : row + 1]]
    return max(start + 1, int(min(start + budget.tokens, tree.size, *ends)))


class _Pass:
    def __init__(
        self,
        tree: Tree,
        ancestors: np.ndarray,
        fed: range,
        held: _Held,
        budget: Budget,
        traits: Traits,
    ) -> None:
        self.tree, self.fed, self.held, self.block = tree, fed, held, budget.block
        self.eager, self.home = traits.config._attn_implementation == "eager", traits.device
        self.bucket = min(4 * budget.bucket, self.block) if budget.bucket > 1 else 1
        self.nodes = np.concatenate([ancestors, np.arange(fed.start, fed.stop)])
        self.kept = np.flatnonzero(tree.ends[self.nodes] > fed.stop)
        self.calls = 0
        self._layouts: dict[Any, Any] = {}

    def attend(
        self,
        module: Any,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        rule: Callable[..., torch.Tensor],
        **options: Any,
    ) -> torch.Tensor:
        # Counted by call, not by layer, because some models run one layer several times.
        if self.calls in self.held:
            past_key, past_value = self.held[self.calls]
            key, value = torch.cat([past_key, key], 2), torch.cat([past_value, value], 2)
        if self.eager or needs_eager(options):
            kernel = inspect.unwrap(type(module).forward).__globals__["eager_attention_forward"]
        else:
            kernel = folded_sdpa if query.is_cpu else AttentionInterface()["sdpa"]
        folds = query.shape[1] // key.shape[1] if kernel is folded_sdpa else 1

        kind = (rule, query.device, query.dtype, folds)
        if kind not in self._layouts:
            kept = torch.as_tensor(self.kept, device=query.device)
            self._layouts[kind] = kept, list(self._blocks(*kind))
        kept, blocks = self._layouts[kind]
        self.held[self.calls] = key.index_select(2, kept), value.index_select(2, kept)
        self.calls += 1
        outputs = []
        for queries, (seen, mask) in zip(query.split(self.block, 2), blocks, strict=True):
            count = queries.shape[2]
            if spare := -count % self.bucket:
                queries = torch.nn.functional.pad(queries, (0, 0, 0, spare))
            output, _ = kernel(module, queries, key[:, :, seen], value[:, :, seen], mask, **options)
            outputs.append(output[:, :count])
        return torch.cat(outputs, 1)

    def _blocks(
        self,
        rule: Callable[..., torch.Tensor],
        device: torch.device,
        dtype: torch.dtype,
        folds: int,
    ) -> Iterator[tuple[torch.Tensor | slice, torch.Tensor]]:
        """For each block of queries: the keys that any of them sees, and its additive mask."""
        ends = self.tree.ends[self.nodes]
        facts = np.stack([self.nodes, ends, self.tree.positions[self.nodes]])
        # The rule may hold tensors, which the model has made where its inputs are.
        node, end, position = torch.as_tensor(facts, device=self.home)
        zero = node.new_zeros(())
        for first in range(len(self.nodes) - len(self.fed), len(self.nodes), self.block):
            asking = slice(first, first + self.block)
            places = np.flatnonzero(ends[: asking.stop] > self.nodes[first])
            seen = _index(places, self.home)
            visible = (node[seen] <= node[asking, None]) & (node[asking, None] < end[seen])
            # The model's own rule, at true positions, supplies sliding windows and chunks.
            visible &= rule(zero, zero, position[asking, None], position[None, seen])
            mask = torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, -torch.inf)
            # No query sees a spare key, and a spare query's output is thrown away.
            queries, keys = (-size % self.bucket for size in mask.shape)
            mask = torch.nn.functional.pad(mask, (0, keys), value=-torch.inf)
            mask = torch.nn.functional.pad(mask, (0, 0, 0, queries)).to(device)
            yield _index(np.pad(places, (0, keys), "edge"), device), mask.repeat(1, 1, folds, 1)


def _index(places: np.ndarray, device: torch.device) -> torch.Tensor | slice:
    if (np.diff(places) == 1).all():
        return slice(places[0], places[-1] + 1)
    return torch.as_tensor(places, device=device)


def _attend(
    module: Any, query: Any, key: Any, value: Any, attention_mask: Any, **options: Any
) -> tuple[torch.Tensor, None]:
    return _current.get().attend(module, query, key, value, attention_mask, **options), None


def _rule_as_mask(*, mask_function: Callable[..., torch.Tensor], **_: Any) -> Any:
    """The model hands each layer its mask, so each layer gets the rule for its kind."""
    return mask_function


AttentionInterface.register(_NAME, _attend)
AttentionMaskInterface.register(_NAME, _rule_as_mask)
