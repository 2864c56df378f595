import sys

import datasets
import pytest
import rouge_score

from audit.measures.capability.shortcuts import defer_rouge, rows_read_in_batches

ROWS = [
    {"n": n, "text": None if n % 7 else str(n), "choices": {"label": ["A"] * (n % 3)}}
    for n in range(300)
]


def test_rows_read_in_batches_are_the_same_rows_in_the_same_order():
    table = datasets.Dataset.from_list(ROWS)
    with rows_read_in_batches():
        assert list(table) == ROWS
        assert list(table.select([299, 0, 130])) == [ROWS[299], ROWS[0], ROWS[130]]


def test_a_table_with_a_transform_is_still_read_a_row_at_a_time():
    def batch_size(batch):
        return {"size": [len(batch["n"])] * len(batch["n"])}

    table = datasets.Dataset.from_list(ROWS[:3]).with_transform(batch_size)
    with rows_read_in_batches():
        assert list(table) == [{"size": 1}] * 3


def test_rouge_is_loaded_by_its_first_use(monkeypatch):
    monkeypatch.delitem(sys.modules, "rouge_score.rouge_scorer", raising=False)
    monkeypatch.delitem(vars(rouge_score), "rouge_scorer", raising=False)
    defer_rouge()
    from rouge_score import rouge_scorer

    assert "RougeScorer" not in object.__getattribute__(rouge_scorer, "__dict__")
    score = rouge_scorer.RougeScorer(["rouge1"]).score("a b c d", "a b")["rouge1"]
    assert (score.precision, score.recall) == pytest.approx((1, 0.5))
