import pytest

from audit.backends.registry import open_model
from audit.backends.server import client
from audit.settings import Settings
from audit.store import Store
from tests.backends.server.fake import Fake


@pytest.fixture
def new_fake(monkeypatch):
    monkeypatch.setattr(client, "FIRST_WAIT", 0.001)
    started = []

    def start():
        started.append(Fake())
        return started[-1]

    yield start
    for server in started:
        server.stop()


@pytest.fixture
def fake(new_fake):
    return new_fake()


@pytest.fixture
def opened():
    """Opens a spec as a judge would."""
    models = []
    with Store() as store:

        def open_one(spec, **settings):
            models.append(open_model(str(spec), "judge", Settings(**settings), store))
            return models[-1]

        yield open_one
    for model in models:
        model.backend.close()


@pytest.fixture(autouse=True)
def no_plot(monkeypatch):
    monkeypatch.setattr("audit.render.outputs.deltas_png", lambda audit: None)  # It is slow.
