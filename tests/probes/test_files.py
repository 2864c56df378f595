import json
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from audit.errors import AuditError
from audit.probes.dates import read_date
from audit.probes.load import load_probes
from audit.settings import Settings

ROW = {"prompt": "What is 2+2?", "answer": 4, "check": "number"}


@pytest.fixture
def load(tmp_path):
    def loaded(rows, name="mine.jsonl", **settings):
        text = rows if isinstance(rows, str) else "\n".join(map(json.dumps, rows))
        (tmp_path / name).write_text(text)
        return load_probes(Settings(probes=(str(tmp_path / name),), **settings))[0][0]

    return loaded


def test_rows_keep_their_types_axes_and_conversations(load):
    turns = [{"role": role, "content": "Hi"} for role in ("system", "user", "assistant", "user")]
    found = load(
        [
            ROW | {"answer": 0, "axis": "Sums", "difficulty": 2.0},
            ROW | {"prompt": "2*2?", "axis": " sums ", "difficulty": "2", "check": "Number"},
            {"messages": turns, "answer": {"a": [True]}, "check": "json", "axis": "tool use/api"},
            ROW | {"prompt": "True?", "answer": False, "check": "exact"},
        ]
    )
    assert [(item.source, item.category, item.expected) for item in found.items] == [
        ("mine/Sums", "level 2", "0"),
        ("mine/Sums", "level 2", "4"),
        ("mine/tool-use-api", None, '{"a": [true]}'),
        ("mine/all", None, "false"),
    ]
    assert len(found.items[2].prompt) == 4


def test_a_spreadsheets_file_reads_like_a_clean_one(load):
    saved = load("\ufeffQuestion;Answer;Check\r\nWhat is 2+2? ; 4 ;number\r\n;;\r\n", "mine.csv")
    assert saved.items == load([ROW]).items


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ({"check": "numbr"}, "Did you mean 'number'"),
        ({"check": None}, "check is empty"),
        ({"answer": "many"}, "'number' check"),
        ({"answer": " "}, "no answer"),
        ({"answer": [1, 2]}, "not one text"),
        ({"answer": "(", "check": "regex"}, "'regex' check"),
        ({"answer": "{a:", "check": "json"}, "not JSON"),
        ({"prompt": ""}, "no prompt"),
        ({"edge": "perhaps"}, "yes or no"),
        ({"axis": ["a"]}, "one word"),
    ],
)
def test_a_bad_row_is_named_by_its_line(load, fault, said):
    with pytest.raises(AuditError, match=f"mine.jsonl, line 2: .*{said}"):
        load([ROW, ROW | fault])


def test_only_the_same_question_is_a_duplicate(load):
    found = load([ROW | {"prompt": prompt} for prompt in ("6-2?", "6/2?", " 6-2?")])
    assert [item.cluster for item in found.items] == [
        "probes/mine/all/0",
        None,
        "probes/mine/all/0",
    ]


@pytest.mark.parametrize(("ordinary", "warned"), [(4, False), (5, True)])
def test_under_a_fifth_of_edge_cases_is_a_warning(load, ordinary, warned):
    found = load([ROW | {"edge": "Yes"}, *[ROW | {"edge": False}] * ordinary])
    assert [finding.id for finding in found.findings] == ["few-edge-cases"] * warned


def test_after_keeps_only_rows_known_to_be_newer(load):
    dates = ["2025-06-30", "2025-07-01T08:00:00Z", "2025", None, "3 July 2025", "2026"]
    found = load([ROW | {"date": day} for day in dates], after="2025-06")
    assert [item.id[-1] for item in found.items] == ["1", "4", "5"]
    assert "2 that are not, and 1 with no date" in found.findings[0].message


def test_an_ambiguous_date_is_an_error_unless_its_column_shows_the_order(load):
    rows = [ROW | {"date": "01/07/2025"}]
    with pytest.raises(AuditError, match=r"line 1: .*ambiguous"):
        load(rows, after="2025-06-01")
    assert len(load([*rows, ROW | {"date": "25/01/2025"}], after="2025-06-01").items) == 1
    with pytest.raises(AuditError, match="No row"):
        load([*rows, ROW | {"date": "01/25/2025"}], after="2025-06-01")
    with pytest.raises(AuditError, match=r"--after: .*ambiguous"):
        load(rows, after="1.2.2025")


@pytest.mark.parametrize("text", ["soon", "45812", "01/02/25", "2025-02-30", "2025-13-01", "May 5"])
def test_what_is_no_date_is_refused(text):
    with pytest.raises(AuditError):
        read_date(text)


@given(
    st.dates(date(1990, 1, 1), date(2100, 1, 1)),
    st.sampled_from(["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d %B %Y", "%b %d, %Y", "%Y-%m-%d %H:%M"]),
)
def test_a_written_day_is_read_back(day, style):
    assert read_date(day.strftime(style)) == (day, day)


@given(st.text("0123456789-/.:T +aMy", max_size=24))
def test_any_text_is_a_date_or_a_plain_error(text):
    try:
        span = read_date("2025" + text)
    except AuditError:
        return
    assert span.first <= span.last


def test_a_choice_may_be_given_by_the_text_of_its_option(load):
    row = {"prompt": "Which is a fruit?\nA. Leek\nB. Apple\nC. 2", "check": "choice"}
    found = load([row | {"answer": answer} for answer in ("apple", "B) Apple", "Option B")])
    assert [item.expected for item in found.items] == ["B", "B", "B"]
    for unclear in ("A. Apple", "Pear", "2"):
        with pytest.raises(AuditError, match="letter"):
            load([row | {"answer": unclear}])
