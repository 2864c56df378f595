"""Standard output and error that outlive their reader, as in `audit ... | head`."""

import errno
import io
import os
import sys
from typing import Any

# Windows reports a pipe with no reader as an invalid argument.
_READER_GONE = (errno.EPIPE, errno.ECONNRESET, *[errno.EINVAL] * (os.name == "nt"))


class _Pipe(io.FileIO):
    def write(self, content: Any, /) -> int:
        try:
            return super().write(content)
        except OSError as error:
            if error.errno not in _READER_GONE:
                raise
        # By descriptor, so that native libraries and child processes can write too.
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), self.fileno())
        return super().write(content)


def prepare_streams() -> None:
    """Once a reader has gone, its text is dropped, and the command runs on to its own exit code."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if not isinstance(stream, io.TextIOWrapper):
            continue
        if stream is getattr(sys, f"__{name}__") and not stream.isatty():
            stream = io.TextIOWrapper(
                io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False)),
                stream.encoding,
                line_buffering=stream.line_buffering or stream.write_through,
            )
            setattr(sys, name, stream)
        stream.reconfigure(errors="replace")  # A legacy console cannot show every reply.
