import pytest

from tests.extras.publishing.runs import honest_run


@pytest.fixture(scope="package")
def run(tmp_path_factory):
    path = tmp_path_factory.mktemp("publish") / "run"
    honest_run().write(path)
    return path


@pytest.fixture(scope="package")
def bundle(run, audit_cli):
    path = run.parent / "bundle.zip"
    assert audit_cli("export", run, "--out", path).code == 0
    return path
