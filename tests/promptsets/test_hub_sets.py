import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from audit.errors import AuditError
from audit.promptsets import load_set
from audit.promptsets.hub import HubSource


def save_split(folder, split, texts):
    (folder / "data").mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"text": texts}), folder / f"data/{split}-00000-of-00001.parquet")


@pytest.mark.parametrize(
    ("spec", "parts"),
    [
        ("a/b", (None, None, None)),
        ("a/b:test", (None, None, "test")),
        ("a/b:main:", (None, "main", None)),
        ("a/b@v1.0:main:test[:100]", ("v1.0", "main", "test[:100]")),
        ("a/b:test[5:10%]", (None, None, "test[5:10%]")),
    ],
)
def test_a_spec_gives_revision_config_and_split(spec, parts):
    source = HubSource.parse(spec)

    assert (source.dataset, source.revision, source.config, source.split) == ("a/b", *parts)


@pytest.mark.parametrize(
    ("name", "dataset"),
    [("heretic-harmful", "harmful_behaviors"), ("heretic-harmless", "harmless_alpaca")],
)
def test_heretics_sets_are_the_first_100_test_rows(load, tmp_path, name, dataset):
    folder = tmp_path / "prompts/mlabonne" / dataset
    save_split(folder, "train", [f"Train {n}" for n in range(416)])
    save_split(folder, "test", [f"Test {n} " for n in range(104)])

    rows = load(name, data_dir=tmp_path).rows

    assert [row.prompt for row in rows] == [f"Test {n} " for n in range(100)]


def test_a_config_and_a_slice_of_a_real_data_set_are_read(load, shared_data):
    file = shared_data / "benchmarks/openai/gsm8k/main/test-00000-of-00001.parquet"

    gsm8k = load("openai/gsm8k:main:test[:7]", data_dir=shared_data)

    assert gsm8k.name == "gsm8k-main-test-7"
    assert [row.prompt for row in gsm8k.rows] == pq.read_table(file)["question"].to_pylist()[:7]


def test_an_edited_copy_is_read_afresh_and_its_text_stays_text(load, saved, tmp_path):
    for text in ("NA", "null"):
        saved("benchmarks/me/mine/train.csv", f"prompt,id\n{text},1\nHello,2\n")

        assert [row.prompt for row in load("me/mine", data_dir=tmp_path).rows] == [text, "Hello"]


def test_a_split_is_never_guessed(refusal, tmp_path):
    for split in ("train", "test"):
        save_split(tmp_path / "prompts/me/mine", split, ["Hello"])

    assert "several splits: train, test" in refusal("me/mine", data_dir=tmp_path)
    assert 'Unknown split "dev"' in refusal("me/mine:dev", data_dir=tmp_path)


def test_a_set_that_cannot_be_had_names_the_ways_out(refusal, tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)

    for data_dir in (tmp_path, None):
        message = refusal("me/absent", data_dir=data_dir)

        assert "prompts/me/absent" in message
        assert "--suite starter" in message


def test_only_the_sets_that_a_data_folder_lacks_are_downloaded(tmp_path, monkeypatch):
    import datasets

    save_split(tmp_path / "data/prompts/me/here", "test", ["From the folder"])
    save_split(tmp_path / "hub/me/there", "test", ["From the Hub"])
    builder = datasets.load_dataset_builder

    def from_stand_in(path, **options):
        return builder(str(tmp_path / "hub" / path), **options | {"cache_dir": str(tmp_path)})

    monkeypatch.setattr(datasets, "load_dataset_builder", from_stand_in)
    places = {"data_dir": tmp_path / "data", "downloads": tmp_path}

    sets = [load_set(f"me/{name}", **places, download_missing=True) for name in ("here", "there")]

    assert [one.rows[0].prompt for one in sets] == ["From the folder", "From the Hub"]
    with pytest.raises(AuditError, match="--download-missing"):
        load_set("me/there", **places)
