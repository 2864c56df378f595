"""Models that run in this process, on the engine.

The server backend reads this package's markers of thoughts, so importing it must not import torch.
"""

from typing import TYPE_CHECKING, Any

from audit.backends.base import Backend
from audit.errors import AuditError
from audit.progress import Progress
from audit.settings import Settings

if TYPE_CHECKING:
    from audit.checkpoints import Checkpoint


def accepts(spec: Any) -> bool:
    """A Hub id, a folder, a file or a model in memory. Opening it explains anything else."""
    return True


def create(
    spec: Any, side: str, settings: Settings, parent: "Checkpoint | None", progress: Progress
) -> Backend:
    from audit.backends.local.backend import LocalBackend
    from audit.checkpoints import Checkpoint, checkpoint_in_memory, open_checkpoint

    if isinstance(spec, str):
        trust = settings.trust_remote_code
        checkpoint = open_checkpoint(
            spec, side, parent=parent, trust_remote_code=trust, progress=progress
        )
    elif isinstance(spec, Checkpoint):
        checkpoint = spec
    elif parent is None:
        raise AuditError(
            "A model in memory takes its tokenizer from the parent, and a server has none to "
            "give. Give the parent's files, or save the model and give its folder."
        )
    else:
        checkpoint = checkpoint_in_memory(spec, parent)
    return LocalBackend(checkpoint, speaks_as=checkpoint, settings=settings, progress=progress)
