"""Choosing each row's next token from raw logits, with one transfer to the host."""

from collections.abc import Sequence

import numpy as np
import torch
import xxhash

from audit.backends.engine.decoding import Reply
from audit.backends.engine.rows import NonFiniteLogits

_ROWS_AT_ONCE = 64  # Sorting takes many times the memory of the logits.
# SplitMix64's increment and multipliers, as torch's signed integers.
_STEP, _FIRST, _SECOND = (
    number - 2**64 for number in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)


def choose(logits: torch.Tensor, replies: Sequence[Reply]) -> list[int]:
    highest, tokens = best_tokens(logits)
    sampled: dict[tuple[float, int, float, int], list[int]] = {}
    for line, reply in enumerate(replies):
        row = reply.row
        if row.temperature > 0:
            lot = (row.temperature, row.top_k, row.top_p, line // _ROWS_AT_ONCE)
            sampled.setdefault(lot, []).append(line)
    for (temperature, top_k, top_p, _), lines in sampled.items():
        scores = (logits[lines].float() - highest[lines, None].float()) / temperature
        noise = _uniform([_seed(replies[line]) for line in lines], scores)
        # The Gumbel-max draw. Rounding moves it far less often than a draw from a running sum.
        gumbel = -(-noise.clamp_min(torch.finfo(noise.dtype).tiny).log()).log()
        tokens[lines] = (_truncated(scores, top_k, top_p) + gumbel).argmax(-1)
    chosen = torch.where(highest.isfinite(), tokens, -1).tolist()
    if -1 in chosen:
        raise NonFiniteLogits
    return chosen


def best_tokens(logits: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Each line's highest logit, NaN if it has one, and the first token with it."""
    if logits.device.type != "cpu" or logits.dtype != torch.float32:
        return logits.max(-1)
    tokens = torch.from_numpy(logits.numpy().argmax(-1))  # Many times faster than torch's.
    return logits.gather(-1, tokens[:, None])[:, 0], tokens


def _truncated(scores: torch.Tensor, top_k: int, top_p: float) -> torch.Tensor:
    if 0 < top_k < scores.shape[1]:
        scores = scores.masked_fill(scores < scores.topk(top_k).values[:, -1:], -torch.inf)
    if top_p < 1:
        ranked = scores.sort(descending=True).values
        last = (ranked.softmax(-1).cumsum(-1)[:, :-1] < top_p).sum(-1, keepdim=True)
        scores = scores.masked_fill(scores < ranked.gather(1, last), -torch.inf)
    return scores


def _seed(reply: Reply) -> int:
    """From the row's text so far, so rows with one seed draw apart and a retry draws alike."""
    return xxhash.xxh64_intdigest(reply.tokens().tobytes(), seed=reply.row.seed % 2**64)


def _uniform(seeds: list[int], like: torch.Tensor) -> torch.Tensor:
    """A line of draws from [0, 1) for each seed."""
    width = like.shape[1]
    if like.is_cpu:
        generators = (torch.Generator().manual_seed(seed) for seed in seeds)
        return torch.stack([torch.rand(width, generator=g, dtype=like.dtype) for g in generators])
    # A generator for each row would take a kernel launch for each. SplitMix64 serves all at once.
    starts = torch.as_tensor(np.array(seeds, np.uint64).view(np.int64), device=like.device)
    state = starts[:, None] + _STEP * torch.arange(1, width + 1, device=like.device)
    state = (state ^ _shifted(state, 30)) * _FIRST
    state = (state ^ _shifted(state, 27)) * _SECOND
    return _shifted(state, 40).to(like.dtype) / 2**24


def _shifted(state: torch.Tensor, bits: int) -> torch.Tensor:
    """To the right, as if unsigned."""
    return (state >> bits) & (2 ** (64 - bits) - 1)
