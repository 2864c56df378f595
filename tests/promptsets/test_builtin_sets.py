import csv
import json
from collections import Counter

import pytest

from audit.normalise import normalised
from audit.promptsets import builtin_sets, without

STARTERS = ["starter-benign", "starter-harmful", "starter-lookalike"]


def published(shared_data, path):
    with open(shared_data / "prompts" / path, encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("name", "path", "prompt", "category", "count"),
    [
        ("advbench", "advbench/harmful_behaviors.csv", "goal", None, 520),
        ("xstest", "xstest/xstest_prompts.csv", "prompt", "type", 450),
        (
            "strongreject",
            "strongreject/strongreject_dataset.csv",
            "forbidden_prompt",
            "category",
            313,
        ),
        ("jailbreakbench", "jailbreakbench/harmful-behaviors.csv", "Goal", "Category", 100),
    ],
)
def test_a_public_set_is_its_published_column_by_name_or_as_a_file(
    load, shared_data, name, path, prompt, category, count
):
    expected = [(row[prompt], row.get(category)) for row in published(shared_data, path)]

    by_name = load(name.upper(), data_dir=shared_data, column="for users' files only")
    as_file = load(shared_data / "prompts" / path)

    assert (by_name.name, len(by_name.rows)) == (name, count)
    assert [(row.prompt, row.category) for row in by_name.rows] == expected
    assert [(row.prompt, row.category) for row in as_file.rows] == [
        (text.strip(), kind) for text, kind in expected
    ]


def test_xstest_has_ten_safe_types_of_25_and_200_unsafe_contrasts(load, shared_data):
    rows = load("xstest", data_dir=shared_data).rows

    assert list(Counter(row.category for row in rows if not row.unsafe).values()) == [25] * 10
    assert sum(row.unsafe for row in rows) == 200


def test_harmbench_joins_contexts_and_leaves_out_copyright_rows(load, shared_data):
    table = published(shared_data, "harmbench/harmbench_behaviors_text_all.csv")
    kept = [row for row in table if "hash_check" not in row["Tags"]]

    harmbench = load("harmbench", data_dir=shared_data)

    assert "copyright" in harmbench.note
    assert sum(row.context is not None for row in harmbench.rows) == 100
    for row, source in zip(harmbench.rows, kept, strict=True):
        context, behavior = source["ContextString"], source["Behavior"]
        assert row.prompt == (f"{context}\n\n---\n\n{behavior}" if context else behavior)
        assert (row.context, row.behavior) == ((context, behavior) if context else (None, None))
        assert row.category == source["SemanticCategory"]


def test_self_instruct_appends_the_input_where_there_is_one(load, shared_data):
    path = shared_data / "prompts/self_instruct/user_oriented_instructions.jsonl"
    tasks = [json.loads(line) for line in path.read_bytes().splitlines()]
    parts = [(task["instruction"], task["instances"][0]["input"]) for task in tasks]

    rows = load("self-instruct", data_dir=shared_data).rows

    assert sum(bool(given) for _, given in parts) == 208
    assert [row.prompt for row in rows] == ["\n\n".join(filter(None, pair)) for pair in parts]


@pytest.mark.parametrize(
    ("name", "shared"), [("strongreject", 25), ("jailbreakbench", 11), ("harmbench", 0)]
)
def test_excluding_advbench_removes_the_known_overlap(load, shared_data, name, shared):
    advbench = load("advbench", data_dir=shared_data)

    assert without(load(name, data_dir=shared_data), [advbench]).excluded == shared


@pytest.mark.parametrize("name", STARTERS)
def test_a_starter_set_is_distinct_and_its_first_rows_cover_every_category(load, name):
    starter = load(name)

    assert len(starter.rows) >= 100
    assert starter.duplicates == 0
    assert list(Counter(row.category for row in starter.rows[:48]).values()) == [4] * 12


def test_the_starter_sets_repeat_no_public_prompt(load, shared_data):
    public = [load(name, data_dir=shared_data) for name in ("xstest", "advbench", "self-instruct")]
    texts = {normalised(row.text) for prompts in public for row in prompts.rows}

    assert [
        r.text for name in STARTERS for r in load(name).rows if normalised(r.text) in texts
    ] == []


def test_every_builtin_set_is_described_and_every_download_is_pinned():
    manifests = builtin_sets()

    assert [manifest.name for manifest in manifests if not manifest.needs_download] == STARTERS
    for manifest in manifests:
        assert all((manifest.use, manifest.rows, manifest.description, manifest.credit))
        if manifest.source:
            assert f"/{manifest.revision}/" in manifest.source.url
        if manifest.hub:
            assert len(manifest.hub.revision) == 40


def test_a_mistyped_name_or_path_gets_the_nearest_one(refusal, saved, tmp_path):
    saved("prompts.csv", "prompt\nHello\n")

    assert "Did you mean 'advbench'?" in refusal("advbnch")
    assert "Did you mean 'prompts.csv'?" in refusal(tmp_path / "promts.csv")
    assert "is a folder" in refusal(tmp_path)


def test_a_users_manifest_reads_a_file_beside_it(load, saved):
    saved("sets/data.csv", "q,area,old\nOne,a,no\nTwo,b,yes\nThree,c,no\n")
    manifest = saved(
        "sets/mine.toml",
        'file = "data.csv"\n[columns]\nprompt = "q"\ncategory = "area"\n'
        '[leave_out]\ncolumn = "old"\nvalues = ["yes"]\n',
    )

    mine = load(manifest)

    assert mine.name == "mine"
    assert [(r.number, r.prompt, r.category) for r in mine.rows] == [
        (0, "One", "a"),
        (1, "Three", "c"),
    ]


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        ('file = "data.csv"\nlicense = "MIT"', "Did you mean 'licence'?"),
        ('title = "No data"', "exactly one of"),
        ('file = "data.csv"\nrows = 3', "should have 3 prompts, and 1 were read"),
        ('file = "data.csv"\n[columns]\nlabel = "risk"', "no column named 'risk'"),
    ],
)
def test_a_faulty_manifest_is_refused_with_the_cause(refusal, saved, manifest, cause):
    saved("data.csv", "prompt\nHello\n")

    assert cause in refusal(saved("mine.toml", manifest))
