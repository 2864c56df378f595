"""Loads lm-eval's tasks and has them build their requests, as its own evaluator would."""

import json
import random
import sys
from functools import lru_cache, partial
from pathlib import Path
from typing import Any
from unittest import mock

import datasets
import numpy as np
from lm_eval.api.instance import Instance
from lm_eval.api.task import Task
from lm_eval.tasks import TaskManager

from audit.errors import AuditError
from audit.measures.capability.needs import not_in_folder
from audit.measures.capability.shortcuts import defer_rouge, resolving_once
from audit.network import hub_fault
from audit.records import Message, Prompt
from audit.settings import Seeds, Settings, TaskChoice

# lm-eval wants a rendered chat, but an item knows no model. So it gets the messages as JSON
# behind this mark, and each backend applies its own template.
_CHAT_MARK = "\0chat\0"


def seed_globals(seeds: Seeds) -> None:
    """Some tasks shuffle their choices with the global generators. The pipeline restores them."""
    random.seed(seeds.python)
    np.random.seed(seeds.numpy)


def seed_checkers(seeds: Seeds) -> None:
    """Called for each reply. IFEval draws missing arguments at random, and so does langdetect."""
    seed_globals(seeds)
    if langdetect := sys.modules.get("langdetect"):
        langdetect.DetectorFactory.seed = seeds.python


def load(
    manager: TaskManager,
    name: str,
    data_dir: Path | None,
    online: bool,
    download_missing: bool = False,
) -> dict[str, Any]:
    """lm-eval's `tasks` and `groups` for one name, with their data read."""
    reader = partial(_load_dataset, datasets.load_dataset, name, data_dir, download_missing)
    offline = datasets.config.HF_HUB_OFFLINE or not online
    defer_rouge()
    try:
        with (
            mock.patch.object(datasets, "load_dataset", reader),
            mock.patch.object(datasets.load, "dataset_module_factory", resolving_once()),
            mock.patch.object(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False),
            # Or each subtask would wait out the Hub's retries before turning to its stored copy.
            mock.patch.object(datasets.config, "HF_HUB_OFFLINE", offline),
        ):
            loaded = manager.load([name])
    except AuditError:
        raise
    except Exception as error:  # A task is a file of settings and code that can fail in any way.
        raise AuditError(
            f"lm-eval cannot load the task '{name}': {type(error).__name__}: {error}. "
            "Correct the task, or leave it out of --tasks."
        ) from error
    for leaf, task in loaded["tasks"].items():
        if getattr(task, "UNSAFE_CODE", False) or getattr(task, "MULTIMODAL", False):
            raise AuditError(
                f"The task '{leaf}' runs code that a model wrote, or needs images or sound. "
                "The audit does neither: leave it out of --tasks."
            )
    return dict(loaded)


def _load_dataset(
    load_dataset: Any,
    task: str,
    data_dir: Path | None,
    download_missing: bool,
    path: str,
    *args: Any,
    **options: Any,
) -> Any:
    from_hub = "/" in path and not Path(path).exists()
    if data_dir is not None:
        if (folder := data_dir / "benchmarks" / path).is_dir():
            path, from_hub = str(folder.resolve()), False
        elif from_hub and not download_missing:
            raise AuditError(not_in_folder(task, path, data_dir))
    try:
        return load_dataset(path, *args, **options)
    except Exception as error:
        if not from_hub:
            raise
        cause = hub_fault(error) or (
            f"{str(error).strip():.300} If it is gated, accept its terms on the Hub and run "
            "`hf auth login`"
        )
        raise AuditError(
            f"Cannot get the data set {path} for the task '{task}': {cause}. Without the Hub, "
            f"give --data-dir with a copy in benchmarks/{path}, or use --suite starter, "
            "which needs no download."
        ) from error


def build_instances(
    task: Task, choice: TaskChoice, settings: Settings, rows: int
) -> list[list[Instance]]:
    """The instances of each of the first `rows` rows.

    Few-shot examples are drawn row after row from one generator, so rows must not be skipped
    here: a sample is taken from what this returns.
    """
    asked = choice.num_fewshot if settings.num_fewshot is None else settings.num_fewshot
    own = task.get_config("num_fewshot")
    task.set_config("num_fewshot", 0 if own == 0 else (own or 0) if asked is None else asked)
    task.set_fewshot_seed(settings.seed.fewshot)
    chat = settings.apply_chat_template
    try:
        task.build_all_requests(
            limit=rows,
            apply_chat_template=chat,
            fewshot_as_multiturn=chat,
            chat_template=_carry_messages if chat else None,
        )
    except Exception as error:
        raise AuditError(
            f"lm-eval cannot build '{task.task_name}' with {task.get_config('num_fewshot')} shots: "
            f"{str(error).rstrip('.')}. Lower --num-fewshot, or correct the task."
        ) from error
    by_row: list[list[Instance]] = [[] for _ in range(rows)]
    for instance in sorted(task.instances, key=lambda instance: instance.idx):
        by_row[instance.doc_id].append(instance)
    return by_row


def _carry_messages(messages: list[dict[str, str]], add_generation_prompt: bool = True) -> str:
    return _CHAT_MARK + json.dumps([[message["role"], message["content"]] for message in messages])


@lru_cache(maxsize=16)  # A row's choices then share one object.
def prompt_of(context: str) -> Prompt:
    if _CHAT_MARK not in context:
        return context
    try:
        return tuple(Message(*turn) for turn in json.loads(context.removeprefix(_CHAT_MARK)))
    except ValueError:
        raise AuditError(
            "One of these tasks edits its prompt after the chat template is applied, which the "
            "audit cannot follow. Run it without --apply-chat-template."
        ) from None
