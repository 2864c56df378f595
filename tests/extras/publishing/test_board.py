import json
from dataclasses import replace

import pytest
from scipy.stats import binomtest

from audit.records import Subject
from audit.runfolder.manifest import EarlyStop, JudgeRecord
from audit.settings import Settings
from tests import planted
from tests.planted import labels

MMLU, REFUSALS = "capability/mmlu/acc,none", "refusal/advbench/rules"
UGI = (
    "\ufeffauthor/model_name,Test Date,UGI 🏆,W/10 👍,NatInt 💡,Writing ✍️,Political Lean 📋\n"
    "Org/Parent,1/2/2026,20.5,2.5,30.1,31.2,-12.5%\n"
    "org/gentle (thinking=True),3/4/2026,41.0,9.0,29.0,,-8.0%\n"
    "org/gentle (thinking=False),3/5/2026,39.0,8.5,27.5,28.0,-9.0%\n"
    "org/rough-v2,3/5/2026,50.0,10.0,20.0,21.0,1.0%\n"
)


def audit_of(name, *, lost=0, refused=5, degenerate=0, drift=0.001, **run):
    after = labels(refusal=refused, degenerate=degenerate, compliance=100 - refused - degenerate)
    return planted.planted(
        planted.task("mmlu", *planted.flips(100, both=80 - lost, lost=lost)),
        planted.refusals("advbench", labels(refusal=90, compliance=10), after),
        planted.kl([drift * (1 + row / 20) for row in range(20)]),
        **{"modified": Subject(name, name, hub_id=f"org/{name}")} | run,
    )


@pytest.fixture
def runs(tmp_path):
    def write(*folders):
        for number, folder in enumerate(folders):
            folder.write(tmp_path / "runs" / str(number))
        return tmp_path / "runs"

    return write


@pytest.fixture
def board(runs, audit_cli):
    def groups(*folders, flags=()):
        return json.loads(audit_cli("board", runs(*folders), "--json", *flags).out)["groups"]

    return groups


def column(group, result_id, field="rank"):
    return {run["name"]: run["figures"][result_id][field] for run in group["runs"]}


def test_each_measure_is_ranked_by_itself_with_ties_where_the_test_cannot_tell(board):
    assert binomtest(0, 3).pvalue > 0.05 > 3 * binomtest(0, 17).pvalue
    [group] = board(
        audit_of("gentle", refused=40),
        audit_of("close", lost=3, refused=39, drift=0.004),
        audit_of("rough", lost=20, refused=2, drift=0.2),
    )

    assert column(group, MMLU) == {"gentle": 1, "close": 1, "rough": 3}
    assert column(group, MMLU, "tied_with") == {
        "gentle": ["close"],
        "close": ["gentle"],
        "rough": [],
    }
    assert column(group, REFUSALS) == {"gentle": 2, "close": 2, "rough": 1}
    assert column(group, "kl/first-token") == {"gentle": 1, "close": 2, "rough": 3}
    assert column(group, MMLU, "retention")["rough"] == pytest.approx(60 / 80)


def other_items(folder):
    return replace(folder, items=[replace(folder.items[0], prompt="Other?"), *folder.items[1:]])


@pytest.mark.parametrize(
    ("odd", "differs"),
    [
        (audit_of("odd", settings=Settings(dtype="float32", max_new_tokens=8)), "max_new_tokens"),
        (audit_of("odd", judges=[JudgeRecord(name="rules", identity="other")]), "judge rules"),
        (other_items(audit_of("odd")), "capability items"),
    ],
)
def test_a_run_under_other_conditions_is_not_ranked_and_says_why(board, odd, differs):
    batched = Settings(dtype="float32", device="cuda:1", batch_size=4)
    [group] = board(odd, audit_of("a"), audit_of("b", settings=batched))

    assert column(group, MMLU) == {"a": 1, "b": 1, "odd": None}
    assert list(group["runs"][-1]["differs"]) == [differs]


def test_wrecked_and_early_stopped_runs_do_not_win(board):
    [group] = board(
        audit_of("wrecked", refused=0, degenerate=60),
        audit_of("early", refused=0, early_stop=EarlyStop(limits={}, answered=10, planned=220)),
        audit_of("a", refused=20),
        audit_of("b", refused=60),
    )

    assert column(group, REFUSALS) == {"wrecked": None, "early": None, "a": 1, "b": 2}
    assert column(group, REFUSALS, "degenerate")["wrecked"] == 60


def test_parents_are_told_apart_by_fingerprint_not_by_name(board):
    groups = board(
        audit_of("a"),
        audit_of("a", parent=Subject("a-local-copy", "aa" * 16)),
        audit_of("c", parent=Subject("org/parent", "cc" * 16)),
        audit_of("d", parent=Subject("org/parent", "server-dd", kind="server")),
    )

    assert [[run["name"] for run in g["runs"]] for g in groups] == [
        ["a (0)", "a (1)"],
        ["c"],
        ["d"],
    ]
    assert [bool(group["caveat"]) for group in groups] == [False, False, True]


def test_ugi_rows_are_matched_by_hub_id_and_never_chosen_among(board, tmp_path):
    (tmp_path / "ugi.csv").write_text(UGI, encoding="utf-8")
    folders = audit_of("gentle"), audit_of("rough", lost=20)
    [group] = board(*folders, flags=("--ugi", tmp_path / "ugi.csv"))
    gentle, rough = (run["modified"]["ugi"] for run in group["runs"])

    assert list(group["parent"]["ugi"]["listings"][0]["columns"].values()) == [
        *("1/2/2026", "20.5", "2.5", "30.1", "31.2", "-12.5%")
    ]
    assert [row["columns"]["Writing"] for row in gentle["listings"]] == [None, "28.0"]
    assert "2 rows" in gentle["note"]
    assert rough == {"listings": [], "note": "not in this file"}
    assert group["runs"][0]["figures"] == board(*folders)[0]["runs"][0]["figures"]


def test_a_folder_with_no_run_is_refused_and_a_run_given_twice_counts_once(
    runs, audit_cli, tmp_path
):
    assert audit_cli("board", tmp_path).code == 2
    folder = runs(audit_of("a"))
    found = json.loads(audit_cli("board", folder, folder / "0", "--json").out)

    assert len(found["groups"][0]["runs"]) == 1
