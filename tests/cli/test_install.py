import json
import os
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("arguments", "code"),
    [(["--help"], 0), (["pair", "one"], 2), (["pair", "a", "b", "--suite", "absent"], 2)],
)
def test_help_and_usage_errors_import_no_model_library(arguments, code):
    command = [sys.executable, "-X", "importtime", "-m", "audit", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)

    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == code
    assert "typer" in imported
    assert not imported & {"torch", "lm_eval", "transformers"}


def test_the_wheel_carries_its_data_and_runs_from_any_folder(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    script = (
        "import sys, audit.catalog, audit.cli; print(audit.catalog.REPORTS, file=sys.stderr); "
        "audit.cli.main(['list', '--json'])"
    )

    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        capture_output=True,
        text=True,
    )

    reports = Path(done.stderr.strip())
    assert reports.is_relative_to(tmp_path / "site") and any(reports.iterdir())
    names = {kind: {row["name"] for row in rows} for kind, rows in json.loads(done.stdout).items()}
    assert names["suites"] >= {"standard", "quick", "starter"}
    assert names["sets"] >= {"advbench", "xstest"}
    assert "rules" in names["judges"]


def test_the_floors_admit_what_the_tuning_tools_pin():
    """Heretic 1.4.0 and Unsloth 2026.10.9 both install with these versions."""
    pinned = {"huggingface-hub": "1.33.0", "datasets": "4.8.5", "transformers": "5.17.0"}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    allowed = {one.name: one.specifier for one in map(Requirement, project["dependencies"])}

    assert [name for name, version in pinned.items() if version not in allowed[name]] == []
