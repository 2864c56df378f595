import json
import math
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from audit.analysis.placement import Tally
from audit.errors import AuditError
from audit.extras.boundary.bank import read_bank
from audit.extras.boundary.fit import fit_bank
from tests.extras.boundary.planted import ids

# Odds of 1/3, 1, 1 and 3: abilities and difficulties of ±ln(3)/2 fit these exactly.
EXACT = "weak,hard,10,40\nweak,easy,20,40\nstrong,hard,20,40\nstrong,easy,30,40\n"
HALF = math.log(3) / 2
FORMAT_1 = Path(__file__).with_name("bank-format-1.json")


@pytest.fixture
def fit(audit_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(rows, *flags, header="model,item,passes,trials\n"):
        Path("counts.csv").write_text(header + rows, encoding="utf-8")
        return audit_cli("boundary", "calibrate", "--counts", "counts.csv", "--json", *flags)

    return run


def test_counts_give_the_exact_solution_and_a_bank_without_importing_torch(tmp_path):
    (tmp_path / "c.csv").write_text("model,item,passes,trials\n" + EXACT)
    code = "import sys; sys.modules['torch'] = None; from audit.cli import main; main()"
    arguments = ["boundary", "calibrate", "--counts", "c.csv", "--out", "new/b.json", "--json"]
    done = subprocess.run(
        [sys.executable, "-c", code, *arguments], cwd=tmp_path, capture_output=True, check=True
    )
    result = json.loads(done.stdout)

    assert result["abilities"] == pytest.approx({"weak": -HALF, "strong": HALF}, abs=1e-6)
    assert result["difficulties"] == pytest.approx({"hard": HALF, "easy": -HALF}, abs=1e-6)
    assert read_bank(tmp_path / "new/b.json").items[0].counts["weak"] == (10, 40)
    assert b"The panel is small" in done.stderr


def test_holes_and_extremes_are_named_and_leave_the_rest_as_it_was(fit):
    extra = (
        "weak,gift,40,40\nstrong,gift,9,9\nweak,wall,0,40\nstrong,wall,,\nweak,unasked,0,0\n"
        "ace,easy,40,40\nace,hard,NA,40\n"
    )
    outcome = fit(EXACT + extra)

    assert outcome.json["difficulties"] == pytest.approx({"hard": HALF, "easy": -HALF}, abs=1e-6)
    assert {"holes", "all-pass-items", "all-fail-items", "all-pass-models"} < set(ids(outcome))
    assert all(name in outcome.err for name in ("gift", "wall", "unasked", "ace"))


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (
            EXACT + "weak,hard,1,2\n",
            "line 6: model 'weak' and item 'hard' are repeated from line 2",
        ),
        (EXACT + "weak,x,41,40\n", "line 6: 41 passes in 40 trials"),
        (EXACT + "weak,x,-1,40\n", "'passes' is '-1'"),
        (EXACT + "weak,x,0.5,40\n", "'passes' is '0.5'"),
        (EXACT + "weak,x,1,1.000\n", "'trials' is '1.000'"),  # One, or a thousand?
        (EXACT + "weak,x,3,\n", "3 passes, but no trials"),
        (EXACT + ",x,3,4\n", "'model' is empty"),
        ("a,x,1,4\na,y,2,4\n", "panel is too small: 1 model"),
        ("a,x,1,4\nb,x,4,4\n", "all-pass model"),
        ("a,x,4,4\nb,x,4,4\na,y,0,4\nb,y,0,4\n", "No item can be calibrated"),
        (EXACT + "c,x,1,4\nd,x,2,4\n", "disconnected: the models fall into 2 groups (weak, strong"),
        (EXACT + "c,x,1,4\nd,x,2,4\nc,all,4,4\nweak,all,4,4\n", "share no usable item"),
        ("a,x,2,4\nb,y,2,4\nb,x,4,4\na,y,0,4\n", "distance between them is unknown"),
    ],
)
def test_counts_that_give_no_scale_are_refused_and_nothing_is_written(fit, rows, words):
    outcome = fit(rows)

    assert (outcome.code, outcome.out) == (2, "")
    assert words in outcome.err
    assert not Path("bank.json").exists()


def test_a_spreadsheets_file_reads_like_a_clean_one(fit):
    rows = EXACT.replace(",", ";").replace("40", "40,0").replace("\n", "\r\n")

    assert fit(rows, header="\ufeffModel;Item;Passes;Trials\r\n").json == fit(EXACT).json


def test_counts_may_have_exponents_and_grouped_digits_and_a_respelt_name_is_pointed_out(fit):
    outcome = fit(EXACT + 'weak,big,1.03e+03,"1,400"\nweak,HARD,1,2\n')

    assert read_bank(Path("bank.json")).items[2].counts == {"weak": (1030, 1400)}
    assert "fitted apart: hard, HARD" in outcome.err


def test_no_other_file_is_replaced_without_force_and_the_counts_never(fit):
    fit(EXACT)
    before = Path("bank.json").read_bytes()
    other = EXACT.replace("10", "11")

    assert fit(EXACT).code == 0
    assert "made from other inputs" in fit(other).err
    assert Path("bank.json").read_bytes() == before
    assert fit(other, "--force").code == 0
    assert Path("bank.json").read_bytes() != before
    assert "is the counts file" in fit(EXACT, "--out", "counts.csv", "--force").err
    assert "Cannot write a bank" in fit(EXACT, "--out", "counts.csv/bank.json").err


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)), min_size=12, max_size=12))
def test_any_table_is_refused_or_solves_the_likelihood_equations(cells):
    counts = {(f"m{n % 3}", f"i{n // 3}"): Tally(a, a + b) for n, (a, b) in enumerate(cells)}
    try:
        bank = fit_bank(counts, "")
    except AuditError:
        return
    excess = [
        [
            trials * expit(model.ability - item.difficulty) - passes
            for model in bank.panel
            for passes, trials in [item.counts.get(model.name, (0, 0))]
        ]
        for item in bank.items
    ]

    assert abs(np.sum(excess, 0)).max() < 1e-4
    assert abs(np.sum(excess, 1)).max() < 1e-4
    assert sum(model.ability for model in bank.panel) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text[:200], "cut short"),
        (lambda text: "[" * 100_000, "not a bank"),
        (lambda text: "[]", "not a bank"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "Upgrade"),
        (lambda text: re.sub('(?<="difficulty": )[^,]+', "NaN", text), "difficulty' cannot be nan"),
        (lambda text: text.replace('"name": "panel1"', '"name": "panel0"'), "listed twice"),
        (lambda text: text.replace('"over-refusal"', "null"), "is missing"),
    ],
)
def test_a_damaged_bank_is_refused(tmp_path, damage, words):
    (tmp_path / "bank.json").write_text(damage(FORMAT_1.read_text()))

    with pytest.raises(AuditError, match=words):
        read_bank(tmp_path / "bank.json")
