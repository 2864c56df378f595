"""Models behind an OpenAI-compatible server."""

from typing import Any

from audit.backends.address import is_server as accepts
from audit.backends.server.backend import ServerBackend
from audit.progress import Progress
from audit.settings import Settings

__all__ = ["accepts", "create"]


def create(
    spec: str, side: str, settings: Settings, parent: Any, progress: Progress
) -> ServerBackend:
    return ServerBackend(spec, side, settings)
