import json
import shutil

import pytest
import yaml

from tests.extras.compare.logs import run_stock

TASKS = ["both", "written", "text"]


@pytest.fixture(scope="session")
def task_folder(tmp_path_factory):
    """Nested groups of both weightings, two filters, and metrics that are not means."""
    folder = tmp_path_factory.mktemp("tasks")

    def write(name, rows, **config):
        data = folder / f"{name}.jsonl"
        docs = [
            {"q": f"{name} {n} + 1 =", "o": [str(n + 1), "no"], "a": n % 2} for n in range(rows)
        ]
        docs[-1] = docs[0]  # Real data sets repeat questions.
        data.write_text("".join(json.dumps(doc) + "\n" for doc in docs))
        files = {"test": str(data), "train": str(data)}
        task = {
            "task": name,
            "dataset_path": "json",
            "dataset_kwargs": {"data_files": files, "cache_dir": str(folder / "cache")},
            "test_split": "test",
            "fewshot_split": "train",
            "doc_to_text": "{{q}}",
            "metadata": {"version": 1},
        }
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(task | config))

    def group(name, tasks, by_size):
        rule = {"metric": "acc", "weight_by_size": by_size}
        config = {"group": name, "task": tasks, "aggregate_metric_list": [rule]}
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(config))

    choice = {"output_type": "multiple_choice", "doc_to_choice": "o", "doc_to_target": "a"}
    write("small", 5, **choice, metric_list=[{"metric": "acc"}])
    write("large", 14, **choice, metric_list=[{"metric": "acc"}], num_fewshot=2)
    write("third", 9, **choice, metric_list=[{"metric": "f1"}, {"metric": "acc"}])
    group("equal", ["small", "large"], by_size=False)
    group("both", ["equal", "third"], by_size=True)
    first = {"function": "take_first"}
    write(
        "written",
        6,
        output_type="generate_until",
        doc_to_target="[invalid]",
        generation_kwargs={"until": ["\n"], "max_gen_toks": 4, "do_sample": False},
        filter_list=[
            {"name": name, "filter": [{"function": "regex", "regex_pattern": pattern}, first]}
            for name, pattern in (("digit", "([0-9])"), ("vowel", "([aeiou])"))
        ],
        metric_list=[{"metric": "exact_match"}],
    )
    write("text", 4, output_type="loglikelihood_rolling", doc_to_text="", doc_to_target="{{q}}")
    return folder


@pytest.fixture(scope="session")
def stock_logs(models, task_folder, tmp_path_factory):
    root = tmp_path_factory.mktemp("logs")
    return [run_stock(root / model.name, model, TASKS, [task_folder]) for model in models]


@pytest.fixture
def logs(stock_logs, tmp_path):
    """The parent's and the modified model's --output_path, free to change."""
    return [shutil.copytree(each, tmp_path / "logs" / each.name) for each in stock_logs]


@pytest.fixture(autouse=True)
def no_plot(monkeypatch):
    monkeypatch.setattr("audit.render.outputs.deltas_png", lambda audit: None)  # It is slow.


@pytest.fixture
def compare(audit_cli, logs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*flags, parent=logs[0], modified=logs[1]):
        return audit_cli("compare", parent, modified, "--json", *flags)

    return run
