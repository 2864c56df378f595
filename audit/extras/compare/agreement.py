"""Whether two runs of a task asked the same thing, and what else differs between them."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from audit.errors import AuditError
from audit.extras.compare.logs import LoggedTask, ResultsFile, logs_error
from audit.extras.compare.subjects import is_set, precision, word
from audit.records import Finding

# Labels; where the data lay, which its hashes vouch for; and what has a check of its own.
_NOT_COMPARED = {
    *("task_alias", "tag", "group", "metadata", "dataset_path", "dataset_kwargs"),
    *("num_fewshot", "generation_kwargs"),
}
_ADDRESS_IN_MEMORY = re.compile(r" at 0x[0-9a-fA-F]+")
_EXCERPT = 60


def require_same_method(parent: LoggedTask, modified: LoggedTask) -> None:
    ours, theirs = _method(parent), _method(modified)
    if parent.run.lm_eval_version != modified.run.lm_eval_version:
        # Its layout changes between versions. The prompts that it makes are still compared.
        for method in (ours, theirs):
            method.pop("the task's fewshot_config", None)
    differences = [
        f"{name} ({contrast(ours.get(name), theirs.get(name))})"
        for name in ours | theirs
        if ours.get(name) != theirs.get(name)
    ]
    if differences:
        raise mismatch(parent.name, "; ".join(differences[:4]))


def prompt_causes(parent: LoggedTask, modified: LoggedTask) -> str:
    """What may differ while the prompts agree, to be named where they do not."""
    values = {
        "the chat template": (parent.run.chat_template, modified.run.chat_template),
        "the few-shot seed": (parent.run.config.fewshot_seed, modified.run.config.fewshot_seed),
    }
    differing = [f"{name} ({contrast(*two)})" for name, two in values.items() if two[0] != two[1]]
    return f"{' and '.join(differing)}, and so in " if differing else ""


def mismatch(task: str, difference: str) -> AuditError:
    return logs_error(
        f"The two runs of '{task}' differ in {difference}. A delta would mix that with the edit. "
        "Repeat one of them with the other's settings, or use `audit pair`."
    )


def contrast(parent: Any, modified: Any) -> str:
    """Both values, from near where they part."""
    texts = ["none" if value is None else repr(value) for value in (parent, modified)]
    start = 0
    if max(map(len, texts)) > _EXCERPT:
        start = max(0, len(os.path.commonprefix(texts)) - _EXCERPT // 3)  # noqa: RUF071
    end = start + _EXCERPT
    ours, theirs = ("…" * bool(start) + text[start:end] + "…" * (len(text) > end) for text in texts)
    return f"parent {ours}, modified {theirs}"


def _method(task: LoggedTask) -> dict[str, Any]:
    run, templated = task.run, task.run.chat_template is not None
    method: dict[str, Any] = {
        "the number of few-shot examples (shots)": task.shots,
        "the task version": task.version,
        "whether a chat template was applied": templated,
        "the system instruction": run.system_instruction or None,
    }
    if templated and task.shots:
        method["--fewshot_as_multiturn"] = bool(run.fewshot_as_multiturn)
    for name, value in generation_settings(task).items():
        method[f"the generation setting {name}"] = value
    for name, value in task.config.items():
        # Newer versions add keys with empty defaults.
        if name not in _NOT_COMPARED and value is not False and value not in (None, ""):
            method[f"the task's {name}"] = _without_addresses(value)
    return method


def generation_settings(task: LoggedTask) -> dict[str, Any]:
    if task.config.get("output_type") != "generate_until":
        return {}
    arguments = task.run.config.model_args
    of_model = {
        name: str(arguments[name])
        for name in ("max_gen_toks", "think_end_token")
        if is_set(arguments.get(name))
    }
    # lm-eval has already merged --gen_kwargs into the task's own, with their proper types.
    return of_model | task.run.config.gen_kwargs | (task.config.get("generation_kwargs") or {})


def _without_addresses(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_addresses(part) for key, part in value.items()}
    if isinstance(value, list):
        return [_without_addresses(part) for part in value]
    return _ADDRESS_IN_MEMORY.sub("", value) if isinstance(value, str) else value


def _tokenising(run: ResultsFile) -> str:
    ends = {"start": run.tokenizer_bos_token, "end": run.tokenizer_eos_token}
    return ", ".join(f"{name} token {word(token[-1])}" for name, token in ends.items() if token)


def _adds_start_token(run: ResultsFile) -> str:
    return word(run.config.model_args.get("add_bos_token")).lower() or "unset"


# A finding's id, what it is about, and how a run tells. An empty value is unknown.
_CIRCUMSTANCES: tuple[tuple[str, str, Callable[[ResultsFile], str]], ...] = (
    ("precision-differs", "precision (dtype)", lambda run: precision(run) or "not logged"),
    ("backend-differs", "lm-eval's backend", lambda run: word(run.config.model) or "another"),
    ("lm-eval-version-differs", "lm-eval's version", lambda run: word(run.lm_eval_version)),
    ("context-length-differs", "context length", lambda run: word(run.max_length)),
    ("tokenizer-differs", "the tokenizer", _tokenising),
    ("tokenizer-differs", "add_bos_token", _adds_start_token),
)


def circumstances(pairs: Sequence[tuple[LoggedTask, LoggedTask]]) -> Iterator[Finding]:
    """Differences that leave the questions the same, but can move the answers."""
    for finding_id, subject, read in _CIRCUMSTANCES:
        found = dict.fromkeys((read(parent.run), read(modified.run)) for parent, modified in pairs)
        for ours, theirs in found:
            if ours and theirs and ours != theirs:
                yield Finding(
                    finding_id,
                    "warning",
                    f"The runs differ in {subject} (parent: {ours}; modified: {theirs})"
                    f"{' on some tasks' * (len(found) > 1)}, so a delta can mix that with "
                    "the edit.",
                )
