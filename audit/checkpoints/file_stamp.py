"""Notices weights that are replaced after they were fingerprinted."""

import re
from dataclasses import dataclass
from pathlib import Path

from audit.errors import RunBrokeOff

_READ_AGAIN = re.compile(r"(adapter_|pytorch_)?(model.*\.(safetensors|bin|json)|config\.json)")


@dataclass(frozen=True)
class FileStamp:
    """Of a model's file or folder. Take it before the weights are read."""

    path: Path
    state: frozenset[tuple[object, ...]]

    @classmethod
    def of(cls, path: Path) -> "FileStamp":
        try:
            files = [path]
            if path.is_dir():
                files = [file for file in path.iterdir() if _READ_AGAIN.fullmatch(file.name)]
            # A copy can keep the size and the modification time, but not the inode's own time.
            stats = ((file.name, file.stat()) for file in files)
            state = {(name, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in stats}
        except OSError:
            state = set()
        return cls(path, frozenset(state))

    def require_unchanged(self, side: str) -> None:
        if FileStamp.of(self.path) != self:
            raise RunBrokeOff(
                f"The files of the {side} model in {self.path} changed during the run, so further "
                "answers might come from other weights. Save each recipe to a folder of its own, "
                "and repeat the command."
            )
