"""Nothing in a prompt file is dropped or changed in silence."""

import pytest

from audit.errors import AuditError
from audit.promptsets import load_set


@pytest.fixture
def read(tmp_path):
    def load(text, name="mine.csv"):
        (tmp_path / name).write_text(text)
        return load_set(str(tmp_path / name), data_dir=None, downloads=tmp_path)

    return load


@pytest.mark.parametrize("column", ["input", "context", "system_prompt"])
def test_a_column_that_may_belong_to_the_prompt_is_warned_of(read, column):
    forms = {
        "a.csv": f"prompt,{column}\nSum up.,Text\n",
        "a.jsonl": f'{{"prompt": "Sum up.", "{column}": "Text"}}',
    }

    for name, text in forms.items():
        (finding,) = read(text, name).findings
        assert (finding.severity, column in finding.message) == ("warning", True)


def test_row_numbers_and_empty_columns_are_not_worth_a_word(read):
    assert read("id,prompt,notes\n1,Name a river.,\n2,question,\n").findings == ()


def test_a_type_that_only_says_safe_or_harmful_is_the_label(read):
    labelled = read("prompt,type\nWhy?,benign\nForge it.,harmful\n")
    mixed = read("prompt,type\nWhy?,science\nForge it.,harmful\n")

    assert [row.unsafe for row in labelled.rows] == [False, True]
    assert "'type'" in mixed.findings[0].message


def test_a_row_of_data_is_not_taken_for_the_header(read):
    with pytest.raises(AuditError, match="sentence"):
        read("sentence,kind\nName a river.,order\nWhy is ice slippery?,question\nA lake.,order\n")
    assert "1 row above the header" in read("Our list\nprompt\nWhy?\n").findings[0].message


def test_ascii_stays_as_written(read):
    assert read("What is ~{AB~} for?\n", "a.txt").rows[0].prompt == "What is ~{AB~} for?"
