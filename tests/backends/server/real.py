"""Starts a real server on loopback."""

import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress

import httpx2
import psutil


@contextmanager
def running(command, **options):
    """Yields a function that waits for the server to be ready and gives its address."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    words = [*map(str, command), "--host", "127.0.0.1", "--port", str(port)]
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(words, stdout=log, stderr=log, **options)

        def address():
            deadline = time.monotonic() + 240
            while process.poll() is None and time.monotonic() < deadline:
                with suppress(httpx2.TransportError):
                    if httpx2.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success:
                        return f"http://127.0.0.1:{port}/v1"
                time.sleep(0.2)
            log.seek(0)
            raise RuntimeError(log.read().decode(errors="replace")[-3000:])

        try:
            yield address
        finally:
            with suppress(psutil.NoSuchProcess):
                for own in [*psutil.Process(process.pid).children(recursive=True), process]:
                    own.kill()
            process.wait()
