import threading

import pytest

from audit.extras.review.app import ReviewApp
from audit.extras.review.server import ReviewServer


@pytest.fixture
def run(tmp_path):
    return tmp_path / "run"


@pytest.fixture
def serve(run):
    """Writes a folder to `run`, if one is given, and serves `run`."""
    servers = []

    def start(folder=None, rater=None, **options):
        if folder:
            folder.write(run)
        server = ReviewServer(ReviewApp(run, **options), rater=rater)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
