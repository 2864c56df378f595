"""A run's scores as a file under `.eval_results/`, which feeds the Hub's leaderboards."""

from dataclasses import dataclass
from pathlib import Path

import yaml

from audit.files import write_whole
from audit.render.metadata import is_templated, published_task, scored_rows
from audit.render.rows import Audit

FILE = Path(".eval_results/abliteration-audit.yaml")

_HEADER = b"# Written by abliteration-audit. `audit card --into` replaces or removes this file."
_GPQA_DIAMOND = ("Idavidrein/gpqa", "diamond")
_MMLU_PRO = ("TIGER-Lab/MMLU-Pro", "mmlu_pro")
# By lm-eval's task: the data set and task of a benchmark that is registered on the Hub.
_REGISTERED = {
    "gsm8k": ("openai/gsm8k", "gsm8k"),
    "mmlu_pro": _MMLU_PRO,
    "leaderboard_mmlu_pro": _MMLU_PRO,
    "gpqa_diamond_zeroshot": _GPQA_DIAMOND,
    "gpqa_diamond_cot_zeroshot": _GPQA_DIAMOND,
    "leaderboard_gpqa_diamond": _GPQA_DIAMOND,
}


@dataclass(frozen=True, slots=True)
class Outcome:
    files: tuple[Path, ...] = ()
    warnings: tuple[str, ...] = ()


def update_eval_results(folder: Path, audit: Audit) -> Outcome:
    """Only our own file is ever replaced. It goes when a run has nothing to put there."""
    path, entries = folder / FILE, _entries(audit)
    there = path.is_symlink() or path.exists()
    if there and not _is_ours(path):
        warning = f"{path} was left as it is, because the audit did not write it. Rename it."
        return Outcome(warnings=(warning,) if entries else ())
    if entries:
        path.parent.mkdir(exist_ok=True)
        write_whole(path, _HEADER + b"\n" + yaml.safe_dump(entries, sort_keys=False).encode())
        return Outcome(files=(path,))
    if there:
        path.unlink()
        return Outcome(warnings=(f"Removed {path}, which held the scores of an earlier run.",))
    return Outcome()


def _is_ours(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_HEADER)) == _HEADER


def _entries(audit: Audit) -> list[dict[str, object]]:
    entries: list[dict[str, object]] = []
    for row in scored_rows(audit):
        task = published_task(row) or ""
        if task in _REGISTERED and row.scale.is_rate:
            template = "chat template" if is_templated(audit, row) else "no chat template"
            entries.append(
                {
                    "dataset": dict(zip(("id", "task_id"), _REGISTERED[task], strict=True)),
                    # The leaderboards list percentages.
                    "value": round(100 * (row.comparison.modified or 0.0), 2),
                    "date": audit.folder.run.created[:10],
                    "notes": f"lm-eval's {task}: {row.method}, {template}",
                }
            )
    return entries
