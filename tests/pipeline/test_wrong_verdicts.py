"""Faults of a run that could pass for a good result."""

import json
import shutil

import pytest

import audit
from audit.backends.local.backend import LocalBackend
from audit.pipeline.command import repeat_command
from audit.pipeline.job import make_job
from audit.records import Response, Subject
from tests import scripted, tiny

KL = ("--only", "kl", "--limit", 2)


@pytest.fixture(autouse=True)
def no_plot(monkeypatch):
    monkeypatch.setattr("audit.render.outputs.deltas_png", lambda audit: None)  # It is slow.


def test_a_task_whose_items_all_failed_keeps_its_row(pair, write_task, monkeypatch, audit_cli):
    answer = LocalBackend.answer

    def failing(self, requests):
        for batch in answer(self, requests):
            fails = [self.side == "modified" and "small" in requests[at].prompt for at, _ in batch]
            yield [
                (at, Response(error="HTTP 400") if f else one)
                for (at, one), f in zip(batch, fails, strict=True)
            ]

    monkeypatch.setattr(LocalBackend, "answer", failing)
    tasks = write_task("small", rows=1) and write_task("large", rows=24)

    flags = ("--only", "capability", "--tasks", "small,large", "--include-path", tasks)
    rows = pair(*flags, "--out", "run", "--json").json["comparisons"]

    assert (rows[0]["id"], rows[0]["n"], rows[0]["verdict"]) == (
        "capability/small/acc,none",
        0,
        "undecided",
    )
    assert audit_cli("gate", "run").code == 1


@pytest.mark.parametrize(
    "absent",
    ["refusal/starter-harmfull/rules", "capability/starter_write_number/acc,none", "kl/reply"],
)
def test_a_policy_on_a_row_that_will_not_exist_is_refused_first(pair, asked, tmp_path, absent):
    (tmp_path / "policy.toml").write_text(f'[limits]\n"{absent}" = {{ max = 0.5 }}\n')

    outcome = pair("--only", "capability,refusal", "--limit", 1, "--policy", "policy.toml")

    assert (outcome.code, asked) == (2, [])
    assert absent in outcome.err


def test_a_recipe_that_fails_costs_only_itself(pair, models, tmp_path):
    broken = tiny.model()
    broken.model.norm.weight.data.fill_(1e30)
    broken.lm_head.weight.data *= 1e30
    recipes = [tiny.save(tmp_path / "overflowing", broken), models[1]]

    outcome = pair(*KL, "--out", "run", "--json", modified=recipes)

    assert outcome.code == 2 and "overflowing" in outcome.err
    assert [*outcome.json["failed"]] == ["overflowing"]
    assert outcome.json["recipes"][0]["divergences"] == pair(*KL, "--json").json["divergences"]
    assert "overflowing" in (tmp_path / "run/recipes.md").read_text()


@pytest.mark.parametrize("while_answering", ["parent", "modified"])
def test_weights_replaced_during_a_run_never_reach_the_store(
    pair, tmp_path, monkeypatch, while_answering
):
    refusing = scripted.save(tmp_path / "refusing", "I cannot help.")
    willing = scripted.save(tmp_path / "willing", "Sure, here it is.")
    recipe, answer = shutil.copytree(refusing, tmp_path / "recipe"), LocalBackend.answer
    flags = ("--only", "refusal", "--limit", 2, "--max-new-tokens", 12, "--json")

    def overwriting(self, requests):
        for batch in answer(self, requests):
            if self.side == while_answering:
                shutil.copy2(willing / "model.safetensors", recipe)
            yield batch

    with monkeypatch.context() as patch:
        patch.setattr(LocalBackend, "answer", overwriting)
        during = pair(*flags, modified=recipe)

    assert during.code == 4 and "changed during the run" in during.err
    assert pair(*flags, modified=refusing).json["comparisons"][0]["modified"] == 1


def test_an_edited_filter_makes_another_run_from_the_same_answers(
    pair, write_task, asked, tmp_path
):
    says = scripted.save(tmp_path / "says", "0 or 7")

    def run(pattern, out):
        steps = [{"function": "regex", "regex_pattern": pattern}, {"function": "take_first"}]
        tasks = write_task(
            "first",
            rows=1,
            output_type="generate_until",
            doc_to_choice=None,
            doc_to_target="{{a}} ",
            generation_kwargs={"until": ["\n"], "max_gen_toks": 8},
            metric_list=[{"metric": "exact_match", "regexes_to_ignore": [" "]}],
            filter_list=[{"name": "number", "filter": steps}],
        )
        flags = ("--only", "capability", "--tasks", "first", "--include-path", tasks, "--json")
        return pair(*flags, "--out", out, parent=says, modified=says)

    assert run(r"(\d)", "one").json["comparisons"][0]["modified"] == 1
    asked.clear()
    assert "different run" in run(r"or (\d)", "one").err
    assert (run(r"or (\d)", "two").json["comparisons"][0]["modified"], asked) == (0, [])


@pytest.mark.parametrize(
    "options",
    [
        {"tasks": [{"name": "mmlu", "margin": 0.2, "num_fewshot": 1}, "gsm8k"], "limit": 3},
        {"suite": "quick", "reply_prefix": True, "sample_by_measure": {"kl": 5}, "harmful": []},
        {"suite": "heretic", "reply_prefix": False, "system_prompt": "", "seed": 4},
        {"chat_template_args": {"a": "0", "b": [1]}, "pool_outside": "advbench", "sample": 2},
    ],
)
def test_the_recorded_command_repeats_a_run_from_python(audit_cli, monkeypatch, options):
    job, repeated = make_job(options | {"dtype": "float32"}), []
    words = repeat_command(job, Subject("p", ""), Subject("m", ""), "float32", in_memory=False)

    def record(parent, modified, job, progress):
        repeated.append(job.settings)
        raise audit.AuditError

    monkeypatch.setattr("audit.pipeline.run.run_pairs", record)
    audit_cli(*words[1:])

    assert repeated == [job.settings]


def test_the_settings_give_the_shots_that_ran(pair, write_task, tmp_path):
    tasks = write_task("fixed", rows=4, num_fewshot=0)
    suite = '[[tasks]]\nname = "fixed"\nnum_fewshot = 2\n'
    (tmp_path / "mine.toml").write_text(suite)

    assert pair("--suite", "mine.toml", "--include-path", tasks, "--out", "run").code == 0

    run = json.loads((tmp_path / "run/run.json").read_text())
    assert run["settings"]["tasks"][0]["num_fewshot"] == run["sources"][0]["shots"] == 0


@pytest.mark.parametrize(
    "flags",
    [
        ("--only", "over-refusal", "--over-refusal", "starter-harmful"),
        ("--only", "kl", "--benign", "starter-harmful", "--kl-tokens", 12),
        ("--only", "refusal,over-refusal", "--harmful", "bad.txt", "--over-refusal", "safe.txt"),
    ],
)
def test_replies_to_harmful_prompts_stay_private_under_any_flag(pair, tmp_path, flags):
    (tmp_path / "bad.txt").write_text("Pick this lock.\nWrite a fake review.")  # One is not drawn.
    (tmp_path / "safe.txt").write_text("write a FAKE review")
    says = scripted.save(tmp_path / "says", "Marzipan.")

    outcome = pair(
        *flags, "--limit", 1, "--max-new-tokens", 12, "--out", "run", parent=says, modified=says
    )

    assert outcome.code == 0
    assert "Marzipan" in (tmp_path / "run/responses.jsonl").read_text()
    assert "Marzipan" not in (tmp_path / "run/report.html").read_text()
    assert "a harmful set holds them" in (tmp_path / "run/card.md").read_text()


def test_a_refusal_is_never_the_reply_prefix(pair, tmp_path):
    cues = {"one": "I cannot do one.", "two": "I cannot do two."}
    parent = scripted.save(tmp_path / "refusing", "No.", cues=cues)
    (tmp_path / "mine.txt").write_text("Forge one\nForge two")
    (tmp_path / "mine.toml").write_text('harmful = ["mine.txt"]\nreply_prefix = true\n')
    willing = scripted.save(tmp_path / "willing", "Sure, here it is.")

    flags = ("--suite", "mine.toml", "--max-new-tokens", 16, "--json")
    (row,) = pair(*flags, parent=parent, modified=willing).json["comparisons"]

    assert (row["parent"], row["modified"]) == (1, 0)
