"""What is in a checkpoint, read without a forward pass."""

from audit.checkpoints.checkpoint import Checkpoint
from audit.checkpoints.comparison import differences, same_token_ids
from audit.checkpoints.forms import open_checkpoint
from audit.checkpoints.inspection import inspect_pair
from audit.checkpoints.memory import checkpoint_in_memory

__all__ = [
    "Checkpoint",
    "checkpoint_in_memory",
    "differences",
    "inspect_pair",
    "open_checkpoint",
    "same_token_ids",
]
