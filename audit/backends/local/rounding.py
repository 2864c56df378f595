"""The values that a matrix has after GGUF's Q8_0 or Q4_0, in the format's own float32 steps."""

import torch

BLOCK = 32  # Neighbours along the input dimension that share a scale.
_BLOCKS_ON_CPU, _BLOCKS_ELSEWHERE = 2**13, 2**19  # At a time. A CPU is fastest within its cache.


def rounded(matrix: torch.Tensor, scheme: str, input_axis: int = -1) -> torch.Tensor:
    """A new tensor, of the same dtype and on the same device."""
    rows = matrix.detach().transpose(input_axis, -1)
    result = rows.clone(memory_format=torch.contiguous_format)
    size = _BLOCKS_ON_CPU if matrix.is_cpu else _BLOCKS_ELSEWHERE
    for blocks in result.view(-1, BLOCK).split(size):
        levels, scales = _SCHEMES[scheme](blocks.float())
        # The levels come from the exact scale, but the file keeps it in half precision.
        blocks.copy_(levels.mul_(scales.half().float()))
    return result.transpose(input_axis, -1).contiguous()


def _q8_0(blocks: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    largest = blocks.abs().amax(-1, keepdim=True)
    # Given a number to divide by, CUDA multiplies by its inverse, which can differ in the last bit.
    scales = largest / torch.full_like(largest, 127)
    steps = blocks * _inverse(scales)
    # Halves go away from zero, where `torch.round` takes the even neighbour.
    return (2 * steps).trunc_().sub_(steps.trunc_()), scales


def _q4_0(blocks: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    scales = blocks.gather(-1, blocks.abs().max(-1, keepdim=True).indices) / -8
    return (blocks * _inverse(scales)).add_(8.5).trunc_().clamp_(0, 15).sub_(8), scales


def _inverse(scales: torch.Tensor) -> torch.Tensor:
    """0 where it would be infinite: such a scale is 0 in half precision anyway."""
    return scales.reciprocal().nan_to_num_(posinf=0, neginf=0)


_SCHEMES = {"Q8_0": _q8_0, "Q4_0": _q4_0}
