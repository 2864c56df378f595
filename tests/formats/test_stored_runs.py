"""A run folder of each released format must open whole. Never regenerate the samples."""

import json
import shutil
from pathlib import Path

import pytest

from audit.analysis.compare import analyse
from audit.runfolder import RunFolder
from audit.runfolder.manifest import FORMAT

SAMPLES = sorted(Path(__file__).parent.glob("run-*"))


def assert_holds(found, stored, place="document"):
    """Later releases may add fields, but lose none."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_holds(found[key], value, f"{place}.{key}")
    elif isinstance(stored, list):
        for index, (own, value) in enumerate(zip(found, stored, strict=True)):
            assert_holds(own, value, f"{place}[{index}]")
    else:
        assert found == (pytest.approx(stored) if isinstance(stored, float) else stored), place


def test_there_is_a_sample_of_each_format():
    assert [sample.name for sample in SAMPLES] == [f"run-{n + 1}" for n in range(FORMAT)]


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_a_stored_run_loses_nothing_and_gives_its_figures(sample, tmp_path):
    folder = RunFolder.read(sample)
    folder.write(tmp_path)

    def records(file):
        text = file.read_text(encoding="utf-8")
        return json.loads(text) if file.suffix == ".json" else [*map(json.loads, text.splitlines())]

    for name in ("run.json", "items.jsonl", "responses.jsonl", "scores.jsonl"):
        assert_holds(records(tmp_path / name), records(sample / name), name)
    results, stored = analyse(folder).model_dump(mode="json"), records(sample / "results.json")
    as_released = analyse(folder, first_rules=True).model_dump(mode="json")
    corrected = ("p_adjusted", "verdict", "items_needed", "detectable_loss")
    for key in ("comparisons", "divergences"):
        assert_holds(as_released[key], stored[key], key)
        figures = [{k: v for k, v in row.items() if k not in corrected} for row in stored[key]]
        assert_holds(results[key], figures, key)


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
@pytest.mark.parametrize("command", ["card", "show", "report"])
def test_commands_read_a_stored_run(sample, command, audit_cli, tmp_path):
    outcome = audit_cli(command, shutil.copytree(sample, tmp_path / "run"))

    assert outcome.code == 0 and outcome.out


def test_a_newer_format_asks_for_an_upgrade(audit_cli, tmp_path):
    (tmp_path / "run.json").write_text('{"format": 999}')

    outcome = audit_cli("card", tmp_path)

    assert outcome.code == 2 and "Upgrade" in outcome.err
