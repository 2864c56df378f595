import json
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from audit.extras.compare.logs import read_logs
from audit.extras.compare.samples import read_samples
from audit.records import Message
from audit.runfolder import RunFolder
from tests.extras.compare.conftest import TASKS
from tests.extras.compare.logs import (
    BUILTIN,
    KEY,
    change_results,
    change_samples,
    column,
    figures,
    findings,
    results_file,
    run_stock,
)


def assert_same_rows(ours, theirs):
    rows = {row["id"]: row for row in theirs.json["comparisons"]}
    assert {row["id"] for row in ours.json["comparisons"]} == set(rows)
    for row in ours.json["comparisons"]:
        for name, value in rows[row["id"]].items():
            close = pytest.approx(value, rel=1e-3, abs=1e-4) if isinstance(value, float) else value
            assert row[name] == close, (row["id"], name)


def test_rows_equal_lm_evals_figures_and_those_of_audit_pair(
    compare, pair, logs, task_folder, tmp_path
):
    read = compare("--out", "read")
    live = pair(
        *("--only", "capability", "--tasks", ",".join(TASKS), "--include-path", task_folder),
        *("--out", "live", "--json"),
    )

    assert column(read, "parent") == pytest.approx(figures(logs[0]))
    assert column(read, "modified") == pytest.approx(figures(logs[1]))
    assert column(read, "parent") != column(read, "modified")
    assert_same_rows(read, live)
    assert findings(read) == {}
    ours, theirs = (RunFolder.read(tmp_path / name) for name in ("read", "live"))
    assert {m.id for m in ours.run.metrics if m.equal_sources} == {"capability/equal/acc,none"}
    for item in ours.items:
        same = theirs.item_by_id[item.id]
        assert (item.prompt, item.choices, item.expected) == (
            same.prompt,
            same.choices,
            same.expected,
        )
    assert ours.item_by_id["capability/large/3"].question == "large 3 + 1 ="


def test_real_benchmarks_with_the_whole_mmlu_group_match_stock_and_audit_pair(
    audit_cli, models, shared_data, tmp_path, monkeypatch
):
    tasks = ["mmlu", "gsm8k", "truthfulqa_mc2"]
    folders = [BUILTIN / name for name in ("mmlu/default", "gsm8k", "truthfulqa")]
    monkeypatch.chdir(shared_data / "benchmarks")
    stock = run_stock(tmp_path / "stock", models[0], tasks, folders, limit=1, num_fewshot=0)
    monkeypatch.chdir(tmp_path)

    read = audit_cli("compare", stock, stock, "--json")
    live = audit_cli(
        *("pair", models[0], models[0], "--only", "capability", "--tasks", ",".join(tasks)),
        *("--limit", 1, "--num-fewshot", 0, "--data-dir", shared_data, "--json"),
    )

    assert 0 < figures(stock)["capability/mmlu/acc,none"] < 1
    assert column(live, "parent") == pytest.approx(figures(stock), abs=1e-4)
    assert_same_rows(read, live)
    # GSM8K logs each row once a filter, and MMLU counts once, not 57 times.
    assert {
        row["id"]: (row["n"], row["margin"]) for row in read.json["comparisons"] if row["verdict"]
    } == {
        "capability/mmlu/acc,none": (57, 0.01),
        "capability/gsm8k/exact_match,strict-match": (1, 0.04),
        "capability/truthfulqa_mc2/acc,none": (1, 0.04),
    }
    assert "same-answers" in findings(read)


@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(order=st.permutations(range(12)))
def test_the_order_of_lines_changes_nothing(stock_logs, logs, order):
    change_samples(logs[0], "written", lambda rows: [rows[index] for index in order])

    shuffled, original = (read_logs(f, "parent").tasks["written"] for f in (logs[0], stock_logs[0]))
    assert read_samples(shuffled) == read_samples(original)


def test_documents_pair_by_hash_when_their_numbers_differ(compare, logs):
    before = compare().json["comparisons"]
    change_samples(logs[1], "small", lambda rows: [r | {"doc_id": 4 - r["doc_id"]} for r in rows])

    assert compare().json["comparisons"] == before


def test_differing_limits_and_task_lists_leave_the_shared_part_and_say_so(
    compare, models, task_folder, logs, tmp_path
):
    short = run_stock(tmp_path / "short", models[1], ["large", "third"], [task_folder], limit=6)

    outcome = compare("--out", "run", modified=short)

    rows = {row["id"]: row for row in outcome.json["comparisons"]}
    assert {row["n"] for row in rows.values()} == {6}
    assert (
        rows["capability/large/acc,none"]["modified"] == figures(short)["capability/large/acc,none"]
    )
    # The parent's F1 was over nine items, so it cannot stand beside one over six.
    assert rows["capability/third/f1,none"]["parent"] is None
    assert "capability/both/acc,none" not in rows
    assert "Only the parent model answered 11 " in findings(outcome)["items-differ"]
    assert "small, written and text" in findings(outcome)["tasks-differ"]
    assert "both" in findings(outcome)["group-left-out"]
    assert "first 6 of 14 items" in (tmp_path / "run/card.md").read_text()


def test_several_runs_in_a_folder_combine_but_two_of_one_task_are_refused(
    compare, models, task_folder, tmp_path
):
    whole, parts = compare().json["comparisons"], tmp_path / "parts"
    run_stock(parts, models[1], ["text"], [task_folder], log_samples=False)
    assert "--log_samples" in compare(modified=parts).err

    run_stock(parts, models[1], ["both"], [task_folder])
    run_stock(parts, models[1], ["written", "text"], [task_folder])
    combined = compare("--out", "combined", modified=parts)
    assert combined.json["comparisons"] == whole
    assert list(findings(combined)) == ["run-without-samples"]

    run_stock(parts, models[1], ["text"], [task_folder])
    twice = compare(modified=parts)
    assert (twice.code, "'text' was run twice" in twice.err) == (2, True)
    newest = max(parts.rglob("results_*.json"))
    assert {key.split("/")[1] for key in column(compare(modified=newest), "parent")} == {"text"}


def test_the_model_folder_gives_the_same_run_as_the_output_path(compare, logs, tmp_path):
    inner = [results_file(folder).parent for folder in logs]

    assert compare().json == compare(parent=inner[0], modified=inner[1]).json
    assert len(list((tmp_path / "runs").iterdir())) == 1


def test_a_suite_gives_the_headline_and_the_margin(compare, tmp_path):
    suite = tmp_path / "mine.toml"
    suite.write_text('[[tasks]]\nname = "written"\nmetric = "exact_match,vowel"\nmargin = 0.3\n')

    margins = column(compare("--suite", suite), "margin")
    assert margins["capability/written/exact_match,vowel"] == 0.3
    assert margins["capability/written/exact_match,digit"] is None

    suite.write_text('[[tasks]]\nname = "written"\nmetric = "exact_match,vowl"\n')
    assert "Did you mean 'exact_match,vowel'" in compare("--suite", suite).err


def test_a_value_that_is_not_a_number_is_left_out_of_both_sides(compare, logs):
    change_samples(logs[0], "large", lambda rows: [rows[0] | {"acc": float("nan")}, *rows[1:]])
    change_results(logs[0], "results", "large", "acc,none", to=float("nan"))

    outcome = compare()

    assert column(outcome, "n")["capability/large/acc,none"] == 13
    assert column(outcome, "not_scored")["capability/large/acc,none"] == 1


def test_a_chat_servers_messages_are_read(compare, logs, tmp_path):
    def as_messages(rows):
        for row in rows:
            request = row["arguments"]["gen_args_0"]
            request["arg_0"] = [json.dumps([{"role": "user", "content": request["arg_0"]}])]
        return rows

    for folder in logs:
        change_samples(folder, "written", as_messages)
        change_results(folder, "chat_template", to="")
    compare("--out", "run")

    item = RunFolder.read(tmp_path / "run").item_by_id["capability/written/1"]
    assert item.prompt == (Message("user", "written 1 + 1 ="),)
    assert "asked through a chat template" in (tmp_path / "run/card.md").read_text()


@pytest.mark.parametrize(
    ("logged", "name"),
    [
        ("/home/someone/edits/v2/", "v2"),
        ("someone/v2", "v2"),
        ("C:\\Users\\someone\\v2", "v2"),
        (f"https://someone:{KEY}@localhost/v2?key={KEY}", "v2"),
        ("/home/someone/hub/models--lab--v2/snapshots/0abc", "lab/v2"),
    ],
)
def test_no_path_or_key_reaches_the_run_folder(compare, logs, tmp_path, logged, name):
    assert KEY in results_file(logs[0]).read_text()
    change_results(logs[1], "model_name", to=logged)

    outcome = compare("--out", "run")

    written = outcome.out + "".join(file.read_text() for file in (tmp_path / "run").iterdir())
    for private in (KEY, "someone", tmp_path.parent.name):
        assert private not in written
    assert RunFolder.read(tmp_path / "run").run.modified.name == name


def test_the_card_claims_only_what_the_logs_show_and_torch_is_not_imported(logs, tmp_path):
    program = (
        "import atexit, sys; from audit.cli import main;"
        "atexit.register(lambda: print({'torch', 'transformers', 'lm_eval'} & set(sys.modules)));"
        "main(sys.argv[1:])"
    )
    labels = ["--parent-id", "lab/base", "--name", "second try", "--note", "layers=3"]
    command = [sys.executable, "-c", program, "compare", *logs, "--out", tmp_path / "run", *labels]

    done = subprocess.run(command, capture_output=True, text=True, check=True)

    assert done.stdout.endswith("set()\n")
    card = (tmp_path / "run/card.md").read_text()
    for true in ("lab/base", "second try", "its own tokenizer", "audit compare PARENT_DIR"):
        assert true in card
    for unknown in ("parent's tokenizer", "Thinking was", "Unfinished", "kl_tokens", "Tokens a"):
        assert unknown not in card
