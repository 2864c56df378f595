from types import SimpleNamespace

from hypothesis import given, settings
from hypothesis import strategies as st

from audit.measures.repeats import repeated
from audit.pipeline.hold_out import held_out_ids
from audit.records import Item
from audit.settings import Settings


def measure(name, numbers, repeats=1):
    items = [Item(f"refusal/{name}/{n}", "refusal", name, "", f"Prompt {n}") for n in numbers]
    return SimpleNamespace(items=repeated(items, Settings(repeats=repeats)))


@settings(derandomize=True, max_examples=50)
@given(st.integers(2, 40), st.floats(0.01, 0.99), st.integers(0, 9), st.integers(1, 3))
def test_no_question_is_both_tuned_on_and_held_out(size, share, seed, repeats):
    measures = [measure("a", range(size), repeats), measure("b", range(size // 2, 2 * size))]

    ids = held_out_ids(measures, share, seed)

    items = [item for one in measures for item in one.items]
    held, seen = ({i.question for i in items if (i.id in ids) == out} for out in (True, False))
    assert held.isdisjoint(seen)
    of_first = len({item.question for item in measures[0].items} & held)
    assert 0 < of_first < size and abs(of_first - share * size) <= 1
