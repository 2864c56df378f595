"""Our results as the real `huggingface_hub` reads and rewrites them."""

from dataclasses import replace

import pytest
import yaml
from huggingface_hub import ModelCard, parse_eval_result_entries

from audit.render.eval_results import FILE
from audit.render.readme import edited_readme, update_readme
from tests.planted import flips, labels, planted, refusals, task
from tests.render.runs import audit_of, with_sources

GSM8K = task("gsm8k", *flips(20, both=10, lost=2), scorer="exact_match,strict-match")
# As the first release wrote it.
RELEASED = """\
---
model-index:
- name: modified
  results:
  - task: {type: text-generation}
    dataset:
      type: openai/gsm8k
      name: gsm8k
      config: gsm8k
      args: {measured_by: abliteration-audit, model: modified, n: 20, chat_template: false}
    metrics:
    - {type: exact_match, name: exact_match, value: 0.9}
---
"""
THEIRS = {
    "task": {"type": "text-generation"},
    "dataset": {"type": "openai/gsm8k", "name": "GSM8K", "config": "main", "split": "test"},
    "metrics": [{"type": "acc", "value": 0.77}],
}


def edit(text, *parts):
    return edited_readme(text, "The card.\n", audit_of(planted(*parts)))[0]


def rewritten(text):
    return str(ModelCard(text))


def values(text):
    return sorted(result.metric_value for result in ModelCard(text).data.eval_results)


def axis(name, right):
    part = task(f"skills/{name}", *flips(10, both=right))
    metric = part.metrics[0].model_copy(update={"id": f"probes/skills/{name}", "measure": "probes"})
    items = [replace(item, measure="probes") for item in part.items]
    return replace(with_sources(part, measure="probes"), metrics=[metric], items=items)


def test_results_name_the_real_rows_and_stay_apart_when_the_card_is_rewritten():
    names = ("mmlu", "arc_challenge", "hellaswag", "truthfulqa_mc1", "truthfulqa_mc2")
    tasks = [task(name, *flips(10, both=right)) for right, name in enumerate(names, 1)]
    harmful = refusals("advbench", labels(refusal=10), labels(refusal=9, compliance=1))
    text = edit("", *tasks, GSM8K, axis("dates", 7), axis("tools", 8), harmful)

    results = ModelCard(rewritten(text)).data.eval_results

    assert results == ModelCard(text).data.eval_results
    truthful = ("truthfulqa/truthful_qa", "multiple_choice", "validation")
    assert [
        (one.dataset_type, one.dataset_config, one.dataset_split, one.metric_type, one.metric_value)
        for one in results
    ] == [
        ("cais/mmlu", "all", "test", "acc", 0.1),
        ("allenai/ai2_arc", "ARC-Challenge", "test", "acc", 0.2),
        ("Rowan/hellaswag", None, "validation", "acc", 0.3),
        (*truthful, "mc1", 0.4),
        (*truthful, "mc2", 0.5),
        ("openai/gsm8k", "main", "test", "exact_match", 0.5),
        ("skills", "dates", None, "probes-rate", 0.7),
        ("skills", "tools", None, "probes-rate", 0.8),
        ("advbench", "refusal", None, "refusal-rate", 0.9),
    ]


@pytest.mark.parametrize("text", [RELEASED, rewritten(RELEASED)])
def test_the_first_releases_results_are_replaced(text):
    assert values(edit(text, GSM8K)) == [0.5]


@pytest.mark.parametrize("place", [0, 1])
def test_a_result_that_the_library_merged_with_ours_is_kept_and_ours_replaced(place):
    fields = yaml.safe_load(edit("", GSM8K).split("---")[1])
    fields["model-index"][0]["results"].insert(place, THEIRS)
    merged = rewritten(f"---\n{yaml.safe_dump(fields)}---\n")
    later = task("gsm8k", *flips(20, both=4))

    assert values(edit(edit(merged, later), later)) == [0.2, 0.77]


def into(folder, *parts):
    return update_readme(folder / "README.md", audit_of(planted(*parts)))


def test_a_whole_registered_benchmark_is_written_for_the_leaderboard(tmp_path):
    update = into(tmp_path, GSM8K, task("hellaswag", *flips(10, both=3)))

    (entry,) = parse_eval_result_entries(yaml.safe_load((tmp_path / FILE).read_text()))
    assert (entry.dataset_id, entry.task_id, entry.value) == ("openai/gsm8k", "gsm8k", 50)
    assert "strict-match" in entry.notes and tmp_path / FILE in update.files


@pytest.mark.parametrize("change", [{"total": 1319}, {"scoring": "own"}, {"excluded": 1}])
def test_anything_less_removes_our_file_and_no_other(tmp_path, change):
    into(tmp_path, GSM8K)
    theirs = (tmp_path / FILE).with_name("gsm8k.yaml")
    theirs.write_text("- value: 1\n")

    into(tmp_path, with_sources(GSM8K, **change))

    assert list(theirs.parent.iterdir()) == [theirs]


def test_another_file_of_our_name_is_left(tmp_path):
    (tmp_path / FILE).parent.mkdir()
    (tmp_path / FILE).write_text("- value: 1\n")

    assert "did not write it" in " ".join(into(tmp_path, GSM8K).warnings)
    assert (tmp_path / FILE).read_text() == "- value: 1\n"
