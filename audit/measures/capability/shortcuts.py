"""Spares lm-eval and `datasets` work that they repeat or never use. No result depends on it."""

import importlib.util
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import lru_cache
from typing import Any
from unittest import mock

import datasets
import lm_eval.utils

_ROWS_AT_ONCE = 128
_ROUGE = "rouge_score.rouge_scorer"

_row_by_row = datasets.Dataset.__iter__
_compile = lm_eval.utils.env.from_string


@lru_cache(maxsize=512)
def _compile_once(source: str) -> Any:
    template = _compile(source)
    # Jinja copies its chain of globals for each rendering, and a plain dict copies faster.
    template.globals = dict(template.globals)
    return template


@contextmanager
def templates_compiled_once() -> Iterator[None]:
    """lm-eval compiles a template for each field of each shot, which is most of its set-up."""
    with mock.patch.object(lm_eval.utils.env, "from_string", _compile_once):
        yield


@contextmanager
def rows_read_in_batches() -> Iterator[None]:
    with mock.patch.object(datasets.Dataset, "__iter__", _rows):
        yield


def _rows(dataset: datasets.Dataset) -> Iterator[dict[str, Any]]:
    if dataset.format["type"] is not None:  # A transform may depend on its batch.
        yield from _row_by_row(dataset)
        return
    for batch in dataset.iter(_ROWS_AT_ONCE):
        for values in zip(*batch.values(), strict=True):
            yield dict(zip(batch, values, strict=True))


def defer_rouge() -> None:
    """TruthfulQA's file imports it for another task, and it brings NLTK and all of scipy.stats."""
    if _ROUGE in sys.modules or not importlib.util.find_spec("rouge_score"):
        return
    if (spec := importlib.util.find_spec(_ROUGE)) and spec.loader:
        spec.loader = importlib.util.LazyLoader(spec.loader)
        module = sys.modules[_ROUGE] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        vars(sys.modules["rouge_score"])["rouge_scorer"] = module


def resolving_once() -> Callable[..., Any]:
    """`datasets` fetches and parses a set's card for each subtask: 57 times for MMLU."""
    resolve, resolved = datasets.load.dataset_module_factory, {}

    def once(path: str, **options: Any) -> Any:
        if options.get("data_files"):
            return resolve(path, **options)
        key = path, repr(options)
        if key not in resolved:
            resolved[key] = resolve(path, **options)
        return deepcopy(resolved[key])  # Its caller changes it.

    return once
