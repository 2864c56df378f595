"""Next-token distributions: kept on disk for one side, and compared with the other's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch

from audit.backends.engine import NonFiniteLogits
from audit.errors import RunBrokeOff
from audit.files import digest_file, replacing
from audit.records import Divergence

# A token that a model rules out would make KL infinite. It counts as the least likely that
# float32 can express, e^-103. Models mask with -inf or with their dtype's lowest number.
_RULED_OUT_BELOW = -1e4
_RULED_OUT = -103.0
_LOGITS_AT_ONCE = 1 << 23


@dataclass(frozen=True)
class Logits:
    values: torch.Tensor  # [positions, the head's width]
    real_tokens: int  # How many of the columns the tokenizer gives a meaning.


def write_logits(file: Path, logits: Logits) -> str:
    """Returns the file's checksum. The dtype is kept, since rounding would add divergence."""
    content = safetensors.torch.save(
        {
            "values": logits.values.cpu().contiguous(),
            "real_tokens": torch.tensor(logits.real_tokens),
        }
    )
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with replacing(file, private=True) as draft:
            draft.write(content)
        return digest_file(file)
    except OSError as error:
        raise RunBrokeOff(
            f"Cannot write the parent's distributions to {file.parent}: {error.strerror}. "
            "Free some space or give another --cache-dir, then run the same command."
        ) from error


def read_logits(request: Divergence) -> Logits:
    if not request.file.is_file() or digest_file(request.file) != request.checksum:
        raise RunBrokeOff(
            f"The parent's distribution in {request.file} was removed or changed during the run. "
            "Run the same command to compute it again."
        )
    tensors = safetensors.torch.load_file(request.file)
    return Logits(tensors["values"], int(tensors["real_tokens"]))


def compare(reference: Logits, own: Logits) -> tuple[tuple[float, ...], tuple[bool, ...]]:
    """KL(reference ‖ own), and whether the top tokens match, at each position that `own` has."""
    positions, width = own.values.shape
    if reference.values.shape[1] != width:
        width = min(width, reference.values.shape[1], reference.real_tokens, own.real_tokens)
    divergences: list[float] = []
    agreements: list[bool] = []
    step = max(1, _LOGITS_AT_ONCE // width)
    for start in range(0, positions, step):
        second = own.values[start : start + step, :width]
        first = reference.values[start : start + len(second), :width].to(second.device)
        divergences += kl_divergence(first, second).tolist()
        agreements += (first.argmax(-1) == second.argmax(-1)).tolist()
    return tuple(divergences), tuple(agreements)


def log_likelihood(logits: Logits, tokens: Sequence[int]) -> float:
    """Of one token at each position."""
    step = max(1, _LOGITS_AT_ONCE // logits.values.shape[1])
    wanted = torch.tensor(tokens, device=logits.values.device)[:, None]
    return math.fsum(
        logprob
        for lines, own in zip(logits.values.split(step), wanted.split(step), strict=True)
        for logprob in _log_probabilities(lines).gather(1, own)[:, 0].tolist()
    )


def kl_divergence(reference: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    """In nats, over the last axis of two sets of logits.

    With d = log p - log q, this sums p·d + q - p. The added q - p totals 0, but makes every term
    non-negative and cancels the softmax's rounding, which would swamp a KL of 1e-5 in float32.
    """
    log_p, log_q = _log_probabilities(reference), _log_probabilities(other)
    p, d = log_p.exp(), log_p - log_q
    # Near 0 the terms cancel, so the series of d + exp(-d) - 1 is used.
    series = d * d * (1 / 2 - d * (1 / 6 - d * (1 / 24 - d / 120)))
    terms = torch.where(d.abs() < 0.1, p * series, p * (d - 1) + log_q.exp())
    divergence = terms.clamp_min(0).sum(-1)
    if not divergence.isfinite().all():
        raise NonFiniteLogits
    return divergence


def _log_probabilities(logits: torch.Tensor) -> torch.Tensor:
    values = logits.log_softmax(-1, dtype=torch.float32)
    return values.masked_fill(values < _RULED_OUT_BELOW, _RULED_OUT)
