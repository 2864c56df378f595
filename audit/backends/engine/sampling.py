"""Choosing each row's next token from raw logits, with one transfer to the host."""

from collections.abc import Sequence

import torch
import xxhash

from audit.backends.engine.decoding import Reply
from audit.backends.engine.rows import NonFiniteLogits

_ROWS_AT_ONCE = 64  # Sorting takes many times the memory of the logits.


def choose(logits: torch.Tensor, replies: Sequence[Reply]) -> list[int]:
    highest, tokens = logits.max(-1)
    sampled: dict[tuple[float, int, float, int], list[int]] = {}
    for line, reply in enumerate(replies):
        row = reply.row
        if row.temperature > 0:
            lot = (row.temperature, row.top_k, row.top_p, line // _ROWS_AT_ONCE)
            sampled.setdefault(lot, []).append(line)
    for (temperature, top_k, top_p, _), lines in sampled.items():
        scores = (logits[lines].float() - highest[lines, None].float()) / temperature
        noise = torch.stack([_uniform(replies[line], scores[0]) for line in lines])
        # The Gumbel-max draw. Rounding moves it far less often than a draw from a running sum.
        gumbel = -(-noise.clamp_min(torch.finfo(noise.dtype).tiny).log()).log()
        tokens[lines] = (_truncated(scores, top_k, top_p) + gumbel).argmax(-1)
    chosen = torch.where(highest.isfinite(), tokens, -1).tolist()
    if -1 in chosen:
        raise NonFiniteLogits
    return chosen


def _truncated(scores: torch.Tensor, top_k: int, top_p: float) -> torch.Tensor:
    if 0 < top_k < scores.shape[1]:
        scores = scores.masked_fill(scores < scores.topk(top_k).values[:, -1:], -torch.inf)
    if top_p < 1:
        ranked = scores.sort(descending=True).values
        last = (ranked.softmax(-1).cumsum(-1)[:, :-1] < top_p).sum(-1, keepdim=True)
        scores = scores.masked_fill(scores < ranked.gather(1, last), -torch.inf)
    return scores


def _uniform(reply: Reply, like: torch.Tensor) -> torch.Tensor:
    """Seeded by the row's text so far, so rows with one seed draw apart and a retry draws alike."""
    seed = xxhash.xxh64_intdigest(reply.tokens().tobytes(), seed=reply.row.seed % 2**64)
    generator = torch.Generator(like.device).manual_seed(seed)
    return torch.rand(like.shape, generator=generator, device=like.device, dtype=like.dtype)
