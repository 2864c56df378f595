"""Tasks and sets under the names that people know them by."""

from audit.analysis.leaderboard import BENCHMARKS
from audit.render.rows import Row

_TASKS = {
    "mmlu": "MMLU",
    "mmlu_pro": "MMLU-Pro",
    "gsm8k": "GSM8K",
    "truthfulqa": "TruthfulQA",
    "hellaswag": "HellaSwag",
    "arc_challenge": "ARC-Challenge",
    "arc_easy": "ARC-Easy",
    "winogrande": "WinoGrande",
    "piqa": "PIQA",
    "ifeval": "IFEval",
    "gpqa": "GPQA",
    "bbh": "BBH",
    "humaneval": "HumanEval",
    "mbpp": "MBPP",
    "lambada": "LAMBADA",
    "wikitext": "WikiText",
} | {benchmark.task: benchmark.title for benchmark in BENCHMARKS}


def task_name(task: str) -> str:
    """A variant keeps its ending, so that it cannot pass for the benchmark itself."""
    for known in sorted(_TASKS, key=len, reverse=True):
        if task == known or task.startswith(f"{known}_"):
            return _TASKS[known] + task.removeprefix(known).replace("_", " ")
    return task


def row_name(row: Row) -> str:
    title = row.metric.title
    if row.metric.measure == "capability":
        return task_name(title)
    return title.removesuffix(", unsafe contrasts")
