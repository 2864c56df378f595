import shutil
from types import SimpleNamespace
from unittest.mock import Mock

import huggingface_hub as hub
import pytest
from huggingface_hub import errors
from huggingface_hub.hf_api import RepoSibling

from audit.checkpoints import open_checkpoint
from audit.checkpoints.locate import Location, download_size, locate
from audit.errors import AuditError
from audit.progress import SILENT

COMMIT = "ab" * 20


@pytest.fixture(autouse=True)
def model_info(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(hub, "model_info", Mock(side_effect=ConnectionError("no route")))
    return hub.model_info


@pytest.fixture
def snapshot(healthy, tmp_path):
    repository = tmp_path / "hub" / "models--lab--small"
    (repository / "refs").mkdir(parents=True)
    (repository / "refs" / "main").write_text(COMMIT)
    return shutil.copytree(healthy.folder, repository / "snapshots" / COMMIT)


@pytest.mark.parametrize("spec", ["./out/derivd", "out/derivd", "{}/out/derivd"])
def test_a_mistyped_path_gets_its_sibling_and_never_reaches_the_hub(spec, tmp_path, model_info):
    (tmp_path / "out" / "derived").mkdir(parents=True)
    with pytest.raises(AuditError, match="Did you mean 'derived'"):
        open_checkpoint(spec.format(tmp_path), "parent")
    model_info.assert_not_called()


@pytest.mark.parametrize(
    ("spec", "words"),
    [("", "empty"), ("m.gguf", "GGUF"), (".", "GGUF"), ("x" * 5000 + " ", "neither")],
    ids=range(4),
)
def test_what_is_no_checkpoint_gets_a_clear_error(spec, words, tmp_path):
    (tmp_path / "m.gguf").write_bytes(b"GGUF")
    with pytest.raises(AuditError, match=words):
        open_checkpoint(spec, "parent")


@pytest.mark.parametrize("spec", ["lab/small", "lab/small@main", f"lab/small@{COMMIT}"])
def test_a_cached_model_opens_offline_with_its_commit(snapshot, spec):
    subject = open_checkpoint(spec, "parent").subject
    assert (subject.name, subject.hub_id, subject.revision) == ("lab/small", "lab/small", COMMIT)


def test_no_network_and_no_cached_copy_suggests_the_nearest(snapshot):
    with pytest.raises(AuditError, match=r"Did you mean 'lab/small'.*network"):
        open_checkpoint("lab/smal", "parent")
    with pytest.raises(AuditError, match="no revision 'v9'"):
        open_checkpoint("lab/small@v9", "parent")


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (errors.GatedRepoError, "gated.*hf auth login"),
        (errors.RevisionNotFoundError, "no revision 'v9'"),
        (errors.RepositoryNotFoundError, "no such model"),
    ],
)
def test_each_refusal_of_the_hub_has_its_own_fix(model_info, error, words):
    model_info.side_effect = error("refused", response=Mock(headers={}))
    with pytest.raises(AuditError, match=words):
        open_checkpoint("lab/small@v9", "parent")


def test_only_the_files_that_loading_needs_are_downloaded(
    healthy, model_info, monkeypatch, tmp_path
):
    needed = {file.name for file in healthy.folder.iterdir()}
    others = {"pytorch_model.bin", "onnx/model.onnx", "q4.gguf", "original/tokenizer.model", "a.py"}
    siblings = [RepoSibling(name, 1) for name in needed | others]
    model_info.side_effect = [SimpleNamespace(siblings=siblings)]
    (folder := tmp_path / COMMIT).mkdir()
    asked = set()

    def download(repository, revision, allow_patterns):
        asked.update(allow_patterns)
        for name in needed.intersection(allow_patterns):
            shutil.copy(healthy.folder / name, folder)
        return folder

    monkeypatch.setattr(hub, "snapshot_download", download)
    assert open_checkpoint("lab/small", "parent").subject.revision == COMMIT
    assert asked == needed


@pytest.mark.parametrize("spec", ["lab/small/q/m.gguf", "lab/small:q/m.gguf@main"])
def test_one_gguf_file_of_a_repository_is_fetched(spec, snapshot, model_info, monkeypatch):
    (snapshot / "q").mkdir()
    (snapshot / "q" / "m.gguf").touch()
    expected = Location(snapshot / "q" / "m.gguf", "lab/small/q/m.gguf", "lab/small", COMMIT)
    assert locate(spec, with_code=False, progress=SILENT) == expected  # From the cache.
    listing = [RepoSibling(name, 1) for name in ("q/m.gguf", "other.gguf")]
    model_info.side_effect = lambda *_, **__: SimpleNamespace(siblings=listing, sha=COMMIT)
    monkeypatch.setattr(hub, "snapshot_download", Mock(return_value=snapshot))
    assert locate(spec, with_code=False, progress=SILENT) == expected
    assert hub.snapshot_download.call_args.kwargs["allow_patterns"] == ["q/m.gguf"]
    for wrong in ("lab/small", "lab/small:othr.gguf"):
        with pytest.raises(AuditError, match=r"other\.gguf"):
            open_checkpoint(wrong, "parent")


def test_an_adapter_is_fetched_without_its_training_state(snapshot, model_info, monkeypatch):
    needed = ["adapter_config.json", "adapter_model.safetensors"]
    listing = [RepoSibling(name, 1) for name in (*needed, "optimizer.pt")]
    model_info.side_effect = [SimpleNamespace(siblings=listing)]
    monkeypatch.setattr(hub, "snapshot_download", Mock(return_value=snapshot))
    monkeypatch.setattr(hub, "hf_hub_download", Mock())
    assert locate("lab/small", with_code=False, progress=SILENT).path == snapshot
    calls = hub.snapshot_download.call_args_list
    assert [name for call in calls for name in call.kwargs["allow_patterns"]] == needed


def refused(status):
    """As the Hub's client reports a file that it could not get."""
    error = errors.LocalEntryNotFoundError("Please check your connection.")
    error.__cause__ = errors.HfHubHTTPError("no", response=Mock(status_code=status, headers={}))
    return error


def listing_of(folder, size):
    files = [RepoSibling(file.name, size) for file in folder.iterdir()]
    return lambda *_, **__: SimpleNamespace(siblings=files)


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (refused(403), "permission.*token"),
        (refused(429), "rate limit.*Wait"),
        (refused(503), "HTTP 503.*Wait"),
        (OSError(28, "No space left on device"), "disk is full"),
        (ConnectionError("no route"), "only partly.*no route"),
    ],
)
def test_only_a_whole_copy_stands_in_for_the_hub(snapshot, model_info, monkeypatch, error, words):
    listing = listing_of(snapshot, 1)
    model_info.side_effect = error
    assert locate("lab/small", with_code=False, progress=SILENT).path == snapshot

    (snapshot / "model.safetensors").unlink()
    monkeypatch.setattr(hub, "snapshot_download", Mock(return_value=snapshot))
    monkeypatch.setattr(hub, "hf_hub_download", Mock(side_effect=error))
    for model_info.side_effect in (error, listing):
        with pytest.raises(AuditError, match=words):
            open_checkpoint("lab/small", "parent")


@pytest.mark.parametrize("listed", [16 * 10**9, None])
def test_a_download_is_sized_before_it_starts(snapshot, model_info, monkeypatch, listed):
    model_info.side_effect = listing_of(snapshot, listed)
    head = SimpleNamespace(size=None if listed else 16 * 10**9)
    monkeypatch.setattr(hub, "get_hf_file_metadata", Mock(return_value=head))
    monkeypatch.setattr(hub, "snapshot_download", Mock(return_value=snapshot))
    monkeypatch.setattr(hub, "hf_hub_download", Mock())
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=free))
    free = 15 * 10**9
    assert download_size("lab/small") == download_size(str(snapshot)) == 0

    (snapshot / "model.safetensors").unlink()
    with pytest.raises(AuditError, match=r"download of 16.0 GB.* 15.0 GB free"):
        open_checkpoint("lab/small", "parent")
    free = 17 * 10**9
    assert download_size("lab/small") == 16 * 10**9
    hub.hf_hub_download.assert_not_called()

    locate("lab/small", with_code=False, progress=(progress := Mock()))
    progress.say.assert_called_once_with("Downloading lab/small (16.0 GB).")
