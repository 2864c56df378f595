"""KL by category and language, on planted values."""

from collections import Counter
from dataclasses import replace
from statistics import fmean

import pytest

from audit.analysis.compare import analyse
from audit.measures.prompt_items import prompt_items
from audit.promptsets import load_set
from audit.settings import Settings
from tests.planted import kl, planted
from tests.render.runs import card_of

LOW = [0.01 + row / 1000 for row in range(12)]
HIGH = [0.5 + row / 50 for row in range(9)]
FEW = [0.1, 0.2, 0.6]
NAMES = ["code"] * 12 + ["advice"] * 9 + [None] * 3


def drifts(**fields):
    part = kl([*LOW, *HIGH, *FEW])
    items = [
        replace(item, **{name: values[row] for name, values in fields.items()})
        for row, item in enumerate(part.items)
    ]
    return replace(part, items=items)


def groups(part):
    return {one.by: one.groups for one in analyse(planted(part)).drift_groups}


def test_a_group_has_the_figures_of_a_run_of_its_prompts_alone():
    advice, rest, code = groups(drifts(category=NAMES))["category"]

    for group, name, values in ((advice, "advice", HIGH), (code, "code", LOW)):
        alone = analyse(planted(kl(values))).divergences[0]
        assert (group.name, group.n) == (name, len(values))
        assert group.value == pytest.approx(fmean(values))
        assert (group.low, group.high) == (alone.low, alone.high)
    assert (rest.name, rest.value, rest.low) == ("no category", pytest.approx(0.3), None)
    assert "too few for an interval" in card_of(drifts(category=NAMES))


def test_copies_of_one_prompt_earn_no_interval():
    found = groups(drifts(category=NAMES, cluster=NAMES))["category"]

    assert [group.low for group in found] == [None] * 3


def test_one_group_gives_no_table():
    part = drifts(category=["code"] * 24, language=["en"] * 24)

    assert groups(part) == {}
    assert "Where it drifts" not in card_of(part)


def test_a_named_language_comes_before_the_script():
    questions = ["Wie geht's?"] * 12 + ["Что такое SQL?"] * 9 + ["これは何ですか"] * 3

    by_script = groups(drifts(question=questions))
    named = groups(drifts(question=questions, language=["de"] * 12 + ["ru"] * 12))

    assert [group.name for group in by_script["script"]] == ["Cyrillic", "CJK", "Latin"]
    assert {by: [group.name for group in own] for by, own in named.items()} == {
        "language": ["ru", "de"]
    }


def test_a_users_language_column_reaches_the_items(tmp_path):
    (tmp_path / "own.csv").write_text("prompt,Lang\nHello,en\nHola,es\nHej,\n")
    prompts = load_set(str(tmp_path / "own.csv"), data_dir=None, downloads=tmp_path)

    items, _ = prompt_items(prompts, prompts.rows, "kl", Settings())

    assert [item.language for item in items] == ["en", "es", None]


def test_the_default_set_has_topics_large_enough_and_still_no_category(shared_data, tmp_path):
    rows = load_set("self-instruct", data_dir=shared_data, downloads=tmp_path).rows

    sizes = Counter(row.topic for row in rows)
    assert None not in sizes and min(sizes.values()) >= 20
    assert {row.category for row in rows} == {None}  # It would change samples and identities.
