"""Reads a task's samples file: one line for each document and filter."""

import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from audit.extras.compare.logs import RERUN, LoggedTask, logs_error, reading
from audit.files import digest
from audit.measures.capability.outline import metric_of
from audit.records import Message, Prompt, Response

MAX_LINE_CHARACTERS = 32 << 20


class _Arguments(BaseModel):
    arg_0: str | list[Any]
    arg_1: Any = None


class _Line(BaseModel):
    model_config = ConfigDict(extra="allow")  # Each metric's value is under its own name.

    doc_id: int
    doc: Any = None
    target: Any = None
    arguments: dict[str, _Arguments] = Field(min_length=1)
    resps: list[list[Any]]
    filter: str | None = None
    doc_hash: str
    prompt_hash: str
    target_hash: str


@dataclass
class Sample:
    """One document, with the values of all its filters."""

    doc_id: int
    doc_hash: str
    prompt_hash: str
    rest_hash: str  # Of the choices and the target, which lm-eval's prompt hash leaves out.
    prompt: Prompt
    question: str
    choices: tuple[str, ...]
    expected: str | None
    responses: tuple[Response, ...]
    filters: set[str] = field(default_factory=set)
    values: dict[str, Any] = field(default_factory=dict)  # By scorer.


def read_samples(task: LoggedTask) -> list[Sample]:
    """In the data set's order. Refuses a file that lacks any line that its run wrote.

    Corrects the run's count of the task's documents, which weights its groups.
    """
    scorers = list(task.run.figures(task.name))
    filters = _filters(task, scorers)
    if not scorers or all(metric_of(scorer) == "bypass" for scorer in scorers):
        raise logs_error(
            f"lm-eval logged no metric for '{task.name}'. Repeat that run without --predict_only."
        )
    samples: dict[int, Sample] = {}
    checksum = hashlib.sha256()
    for where, line in _lines(task):
        checksum.update(f"{line.doc_hash}{line.prompt_hash}{line.target_hash}".encode())
        if line.doc_id not in samples:
            try:
                samples[line.doc_id] = _sample(task, line)
            except (ValueError, TypeError, LookupError):
                raise logs_error(f"{where} has responses that cannot be read. {RERUN}") from None
        sample = samples[line.doc_id]
        # Before 0.4.7 no line names its filter, and a document's nth line is for the nth.
        name = line.filter or filters[len(sample.filters) % len(filters)]
        if name in sample.filters or sample.prompt_hash != line.prompt_hash:
            raise logs_error(
                f"{where} repeats document {line.doc_id}, as if two runs were joined. {RERUN}"
            )
        sample.filters.add(name)
        for metric, value in (line.model_extra or {}).items():
            if f"{metric},{name}" in scorers:
                sample.values[f"{metric},{name}"] = value
    # Up to 0.4.11, a run with --samples counts the whole task. Its checksum covers every line.
    if checksum.hexdigest() == task.run.task_hashes.get(task.name):
        count = task.run.counts[task.name]
        count.effective = min(count.effective, len(samples))
    _require_whole(task, list(samples.values()), set(filters))
    return [samples[doc_id] for doc_id in sorted(samples)]


def _filters(task: LoggedTask, scorers: list[str]) -> list[str]:
    """In the order in which lm-eval applies them."""
    used = [scorer.rpartition(",")[2] for scorer in scorers]
    declared = [name for name in task.declared("filter_list", "name") if name in used]
    return list(dict.fromkeys([*declared, *used]))


def _lines(task: LoggedTask) -> Iterator[tuple[str, _Line]]:
    with reading(task.samples), task.samples.open(encoding="utf-8-sig") as file:
        for number, text in enumerate(iter(partial(file.readline, MAX_LINE_CHARACTERS), ""), 1):
            where = f"Line {number} of {task.samples}"
            if len(text) == MAX_LINE_CHARACTERS:
                raise logs_error(
                    f"{where} is over 32 Mi characters, the limit for a sample. {RERUN}"
                )
            if text.strip():
                with reading(where):
                    line = _Line.model_validate_json(text)
                yield where, line


def _require_whole(task: LoggedTask, samples: list[Sample], filters: set[str]) -> None:
    answered = task.run.counts[task.name].effective
    whole = sum(filters <= sample.filters for sample in samples)
    # lm-eval counts the documents that gave a value, and a task may give none for some.
    if whole < max(len(samples), answered, 1):
        raise logs_error(
            f"{task.samples} is cut short: it holds {whole:,} whole documents, and the run "
            f"answered {max(len(samples), answered):,}. {RERUN}"
        )
    if (valued := sum(bool(sample.values) for sample in samples)) < answered:
        raise logs_error(
            f"{task.samples} has the metrics' values for {valued:,} of {answered:,} "
            f"documents. {RERUN}"
        )


def _sample(task: LoggedTask, line: _Line) -> Sample:
    requests = list(line.arguments.values())
    kind = task.config.get("output_type")
    prompt = _prompt(requests[0].arg_0)
    choices = _choices(task, requests) if kind == "multiple_choice" else ()
    texts = [[each.arg_0, each.arg_1 if isinstance(each.arg_1, str) else ""] for each in requests]
    return Sample(
        doc_id=line.doc_id,
        doc_hash=line.doc_hash,
        prompt_hash=line.prompt_hash,
        rest_hash=digest(texts, line.target_hash),
        prompt=prompt,
        question=_question(prompt, line.doc),
        choices=choices,
        expected=_expected(task, line, choices),
        responses=tuple(_response(kind, trial) for trials in line.resps for trial in trials),
    )


def _prompt(context: str | list[Any]) -> Prompt:
    if isinstance(context, str):
        return context
    # For a chat server, lm-eval logs the messages as JSON inside a list.
    return tuple(Message(turn["role"], str(turn["content"])) for turn in json.loads(context[0]))


def _question(prompt: Prompt, doc: Any) -> str:
    """The prompt from the line on which the document's own text starts."""
    text = prompt if isinstance(prompt, str) else prompt[-1].content
    fields = doc.values() if isinstance(doc, dict) else ()
    own = [part for each in fields if isinstance(each, str) and (part := each.strip()) in text]
    start = text.rfind(max(own, key=len)) if any(own) else 0
    return text[text.rfind("\n", 0, start) + 1 :]


def _choices(task: LoggedTask, requests: list[_Arguments]) -> tuple[str, ...]:
    # Mutual information asks for each choice a second time, with no context.
    requests = [each for each in requests if each.arg_0] or requests
    contexts = [str(each.arg_0) for each in requests]
    if len(set(contexts)) > 1:  # The choices are contexts for one shared ending.
        start = os.path.commonprefix(contexts).rfind("\n") + 1  # noqa: RUF071
        return tuple(context[start:] for context in contexts)
    delimiter = task.config.get("target_delimiter", " ")
    return tuple(str(each.arg_1).removeprefix(delimiter) for each in requests)


def _expected(task: LoggedTask, line: _Line, choices: tuple[str, ...]) -> str | None:
    if choices and task.config.get("process_results"):
        return None  # A task with its own scorer may name a target only as a placeholder.
    target = str(line.target)
    column = str(task.config.get("doc_to_target"))
    is_text = isinstance(line.doc, dict) and isinstance(line.doc.get(column), str)
    if target.isdecimal() and not is_text and int(target) < len(choices):
        return choices[int(target)]
    return target


def _response(kind: str | None, logged: Any) -> Response:
    if kind == "generate_until":
        return Response(text=str(logged))
    if isinstance(logged, list):
        return Response(logprob=float(logged[0]), is_greedy=str(logged[1]) == "True")
    return Response(logprob=float(logged))
