import codecs

import pytest

from tests.extras.compare.logs import (
    KEY,
    change_results,
    change_samples,
    column,
    figures,
    findings,
    results_file,
    run_stock,
    samples_file,
)


def assert_refused(outcome, tmp_path, *words):
    assert outcome.code == 2
    for word in words:
        assert word in outcome.err
    assert KEY not in outcome.err and "\x1b" not in outcome.err
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("task", "options", "named"),
    [
        ("large", {"num_fewshot": 1}, "(shots) (parent 2, modified 1)"),
        ("large", {"fewshot_random_seed": 7}, "few-shot seed (parent 1234, modified 7)"),
        ("small", {"apply_chat_template": True}, "chat template"),
        ("small", {"system_instruction": "Be brief."}, "system instruction (parent none"),
        ("written", {"gen_kwargs": "max_gen_toks=5"}, "max_gen_toks (parent 4, modified 5)"),
    ],
)
def test_runs_made_with_other_settings_are_refused(
    compare, models, task_folder, tmp_path, task, options, named
):
    other = run_stock(tmp_path / "other", models[1], [task], [task_folder], **options)

    assert_refused(compare(modified=other), tmp_path, f"'{task}'", named)


@pytest.mark.parametrize(
    ("keys", "value", "named"),
    [
        (("versions", "small"), 2, "task version (parent '1', modified '2')"),
        (("configs", "small", "doc_to_text"), "\x1b[2J{{q}}", "the task's doc_to_text"),
        (("configs", "written", "filter_list"), [], "the task's filter_list"),
        (("config", "model_args", "think_end_token"), "</think>", "think_end_token"),
    ],
)
def test_other_versions_of_a_task_are_refused(compare, logs, tmp_path, keys, value, named):
    change_results(logs[1], *keys, to=value)

    assert_refused(compare(), tmp_path, named)


def test_two_templates_are_refused_only_where_their_prompts_differ(compare, logs, tmp_path):
    for folder, ending in zip(logs, ("old", "new"), strict=True):
        change_results(folder, "chat_template", to="x" * 500 + ending)
    assert compare("--out", tmp_path / "alike").code == 0

    change_samples(logs[1], "small", lambda rows: [rows[0] | {"prompt_hash": "0"}, *rows[1:]])
    assert_refused(compare(), tmp_path, "the chat template", "xold", "xnew")


@pytest.mark.parametrize(
    ("field", "named"),
    [("doc_hash", "document 1 is not the same"), ("target_hash", "target of document 1")],
)
def test_other_data_is_refused(compare, logs, tmp_path, field, named):
    change_samples(logs[1], "small", lambda rows: [rows[0], rows[1] | {field: "0"}, *rows[2:]])

    assert_refused(compare(), tmp_path, named)


@pytest.mark.parametrize(
    ("keys", "value", "finding"),
    [
        (("config", "model_dtype"), "torch.bfloat16", "precision-differs"),
        (("config", "model_args", "load_in_4bit"), True, "precision-differs"),
        (("config", "model"), "vllm", "backend-differs"),
        (("max_length",), 512, "context-length-differs"),
        (("lm_eval_version",), "0.4.9", "lm-eval-version-differs"),
        (("results", "written", "exact_match,digit"), 0.123, "samples-disagree"),
    ],
)
def test_other_circumstances_are_findings(compare, logs, keys, value, finding):
    change_results(logs[1], *keys, to=value)

    assert list(findings(compare())) == [finding]


def test_where_data_and_functions_lay_makes_no_difference(compare, logs):
    for folder, address in zip(logs, ("0x7f01", "0x7e99"), strict=True):
        change_results(folder, "configs", "small", "dataset_kwargs", to={"data_files": address})
        change_results(folder, "configs", "small", "process_docs", to=f"<function f at {address}>")

    assert findings(compare()) == {}


@pytest.mark.parametrize(
    ("damage", "named"),
    [
        (lambda data: data[:-40], "Line 12 of"),
        (lambda data: b"".join(data.splitlines(keepends=True)[:-1]), "5 whole documents"),
        (lambda data: b"", "cut short"),
        (lambda data: data + data, "two runs were joined"),
        (lambda data: data.decode().encode("utf-16"), "not UTF-8"),
        (lambda data: b"[" * 100_000, "damaged"),
        (lambda data: data.replace(b'"doc_hash"', b'"other"'), "doc_hash"),
        (lambda data: data.replace(b'"exact_match":', b'"other":'), "values for 0 of 6"),
    ],
)
def test_damaged_samples_are_refused_by_name(compare, logs, tmp_path, damage, named):
    file = samples_file(logs[1], "written")
    file.write_bytes(damage(file.read_bytes()))

    assert_refused(compare(), tmp_path, file.name, named)


def test_files_that_went_through_windows_read_alike(compare, logs):
    before = compare().json
    for file in logs[1].rglob("*.json*"):
        file.write_bytes(codecs.BOM_UTF8 + file.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")

    assert compare().json == before


def test_wrong_folders_and_missing_files_are_refused(compare, logs, models, tmp_path):
    assert_refused(compare(parent=tmp_path / "nowhere"), tmp_path, "is not a folder")
    assert_refused(compare(parent=models[0]), tmp_path, "no results_DATE.json", "audit pair")
    assert_refused(compare(parent=logs[0].parent), tmp_path, "runs of 2 models")

    samples_file(logs[1], "small").unlink()
    assert_refused(compare(), tmp_path, "samples_small_", "is not beside it")

    file = results_file(logs[0])
    file.write_text(file.read_text()[:-200])
    assert_refused(compare(), tmp_path, file.name, "cut short")


def test_logs_of_older_versions_give_lm_evals_figures(compare, logs, tmp_path):
    """No line names its filter, and a run with --samples counts the whole task."""
    for folder in logs:
        change_samples(folder, "written", lambda rows: [row | {"filter": None} for row in rows])
        for task in ("small", "written"):
            change_results(folder, "n-samples", task, to={"original": 50, "effective": 50})

    outcome = compare("--out", tmp_path / "whole")

    filters = [f"capability/written/exact_match,{name}" for name in ("digit", "vowel")]
    assert any(len({figures(folder)[name] for name in filters}) == 2 for folder in logs)
    for folder, role in zip(logs, ("parent", "modified"), strict=True):
        assert column(outcome, role) == pytest.approx(figures(folder))
    change_samples(logs[1], "small", lambda rows: rows[:-1])
    assert_refused(compare(), tmp_path, "cut short")
