"""Logs as stock lm-eval writes them, and ways to change a copy."""

import json
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import datasets
import huggingface_hub.constants
import lm_eval
from lm_eval.loggers import EvaluationTracker
from lm_eval.tasks import TaskManager

BUILTIN = Path(lm_eval.__file__).parent / "tasks"
KEY = "sk-not-a-real-key"


def run_stock(out, model, tasks, folders, *, backend="hf", log_samples=True, **options):
    """What `lm_eval --output_path OUT` does, without indexing every task or listing packages."""
    arguments = {"pretrained": str(model), "dtype": "float32", "token": KEY}
    manager = TaskManager(include_path=folders, include_defaults=False, metadata=arguments)
    tracker = EvaluationTracker(output_path=str(out))
    with ExitStack() as stack:
        stack.enter_context(mock.patch("torch.utils.collect_env.get_pretty_env_info", str))
        stack.enter_context(mock.patch.object(huggingface_hub.constants, "HF_HUB_OFFLINE", True))
        stack.enter_context(mock.patch.object(datasets.config, "HF_HUB_OFFLINE", True))
        results = lm_eval.simple_evaluate(
            backend,
            model_args=arguments,
            tasks=tasks,
            task_manager=manager,
            evaluation_tracker=tracker,
            log_samples=log_samples,
            **{"device": "cpu", "batch_size": 4, "bootstrap_iters": 0} | options,
        )
    samples = results.pop("samples", None)
    tracker.save_results_aggregated(results=results, samples=samples)
    for task in samples or ():
        tracker.save_results_samples(task_name=task, samples=samples[task])
    return out


def results_file(folder):
    (file,) = folder.rglob("results_*.json")
    return file


def samples_file(folder, task):
    (file,) = folder.rglob(f"samples_{task}_2*.jsonl")
    return file


def figures(folder):
    return {
        f"capability/{task}/{key}": value
        for task, row in json.loads(results_file(folder).read_text())["results"].items()
        for key, value in row.items()
        if "," in key and "_stderr" not in key
    }


def change_results(folder, *keys, to):
    file = results_file(folder)
    table = results = json.loads(file.read_text())
    for key in keys[:-1]:
        table = table[key]
    table[keys[-1]] = to
    file.write_text(json.dumps(results))


def change_samples(folder, task, change):
    file = samples_file(folder, task)
    rows = [json.loads(line) for line in file.read_bytes().splitlines()]
    file.write_text("".join(json.dumps(row) + "\n" for row in change(rows)))


def column(outcome, role):
    return {row["id"]: row[role] for row in outcome.json["comparisons"]}


def findings(outcome):
    return {finding["id"]: finding["message"] for finding in outcome.json["findings"]}
