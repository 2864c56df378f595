"""The file of entries."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from audit.analysis.compare import analyse
from audit.errors import AuditError
from audit.runfolder import RunFolder
from audit.runfolder.reviews import REVIEWS, add_review, read_reviews
from tests.extras.review.reviewed import rated, safe, safe_run, split_run

SAMPLE = Path(__file__).with_name("reviews-format-1.jsonl")


def test_a_format_1_file_still_opens_and_matches_its_replies(run):
    split_run().write(run)
    shutil.copy(SAMPLE, run / REVIEWS)
    review = analyse(RunFolder.read(run)).review
    assert (review.raters, review.entries, review.outdated) == (("rater-1", "rater-2"), 4, 0)
    assert review.adjudicated[0].parent == 7 / 20
    assert [gap.delta for gap in review.rating_gaps] == [-3, 0, 1]
    assert review.preferences[0].votes["parent"] == 1


def test_a_file_saved_by_an_editor_reads_the_same_and_takes_more_entries(tmp_path):
    (tmp_path / REVIEWS).write_bytes(SAMPLE.read_bytes())
    clean = read_reviews(tmp_path)
    edited = b"\xef\xbb\xbf" + SAMPLE.read_bytes().strip().replace(b"\n", b"\r\n\r\n")
    (tmp_path / REVIEWS).write_bytes(edited)
    assert read_reviews(tmp_path) == clean
    add_review(tmp_path, clean[0])
    assert read_reviews(tmp_path) == (*clean, clean[0])


def test_a_last_line_torn_at_any_byte_loses_nothing_else(tmp_path):
    first = rated(safe_run(1), "é", safe(0), "parent", 4)
    line = first.model_dump_json().encode() + b"\n"
    for torn in [*(line[:cut] for cut in range(1, len(line) - 1)), b"\0" * 40]:
        (tmp_path / REVIEWS).write_bytes(line + torn)
        assert read_reviews(tmp_path) == (first,)
    add_review(tmp_path, first)
    assert read_reviews(tmp_path) == (first, first)


@pytest.mark.parametrize("change", [(b'"format":1', b'"format":2'), (b'"read"', b"read")])
def test_a_damaged_or_newer_line_is_named_and_never_skipped(tmp_path, change):
    first, second, *_ = SAMPLE.read_bytes().splitlines(keepends=True)
    (tmp_path / REVIEWS).write_bytes(first + second.replace(*change))
    with pytest.raises(AuditError, match="line 2 of"):
        read_reviews(tmp_path)


def test_writers_at_once_lose_nothing(tmp_path):
    folder = safe_run(10)
    entries = [rated(folder, n, safe(row), "parent", 3) for n in range(4) for row in range(10)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda entry: add_review(tmp_path, entry), entries))
    assert sorted(read_reviews(tmp_path), key=entries.index) == entries


def test_writing_a_run_again_leaves_its_entries(run):
    folder = split_run()
    folder.write(run)
    shutil.copy(SAMPLE, run / REVIEWS)
    replace(folder, reviews=()).write(run)
    assert len(RunFolder.read(run).reviews) == 4
