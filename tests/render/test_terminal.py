import contextlib
import io

import pytest

from audit.analysis.compare import analyse
from audit.records import Finding
from audit.render.recipes import print_recipes, recipes_document, write_recipes
from audit.render.rows import Audit
from audit.render.sections import build_view
from audit.render.terminal import print_results
from tests.planted import UNREACHED, flips, full_run, kl, labels, planted, refusals, task
from tests.render.runs import recipe


def printed(folder, encoding="utf-8"):
    stream = io.TextIOWrapper(io.BytesIO(), encoding=encoding)
    with contextlib.redirect_stdout(stream):
        print_results(folder, analyse(folder))
    stream.seek(0)
    return stream.read()


@pytest.fixture(autouse=True)
def eighty_columns(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


@pytest.mark.parametrize("columns", [80, 40])
def test_no_figure_is_cut(columns, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(columns))
    wide = planted(
        task("a_very_long_task_name_" * 3, *flips(3000, gained=1100, lost=1900)),
        refusals("advbench", labels(refusal=1040), labels(degenerate=1040)),
    )
    for folder in (full_run(), wide):
        text = printed(folder)
        view = build_view(Audit(folder, analyse(folder)))
        figures = [cell.text for row in view.brief.table.rows for cell in row[1:]]

        assert all(word in text.split() for figure in figures for word in figure.split())
        assert max(map(len, text.splitlines())) <= 80


def test_a_legacy_console_gets_findings_first_as_plain_text():
    folder = full_run(findings=(Finding("odd", "warning", "你好 [red]x[/red] \x1b[2J :smile:"),))

    text = printed(folder, "cp1252")

    assert text.index(r"?? [red]x[/red] \x1b[2J :smile:") < text.index("Results")
    assert "-85.0 (-89.3 to -79.4)" in text


@pytest.fixture(scope="module")
def recipes():
    return {
        "gentle": recipe(0.02, refusal=40),
        "strong": recipe(0.1, refusal=5),
        "worse": recipe(0.2, refusal=6),
        "wrecked": recipe(0.01, degenerate=90),
    }


def test_a_wrecked_recipe_neither_wins_nor_beats_others(recipes):
    found = {entry["name"]: entry for entry in recipes_document(recipes)["recipes"]}

    assert [name for name in found if found[name]["unbeaten"]] == ["gentle", "strong"]
    assert "90 of 100 replies degenerate" in found["wrecked"]["not_ranked"]


def test_a_recipe_that_stopped_part_way_is_not_ranked(recipes):
    part = refusals("advbench", labels(refusal=100), ["compliance"] * 3 + [UNREACHED] * 97)
    folder = planted(part, kl([0.001] * 3))

    document = recipes_document({"early": (folder, analyse(folder)), "strong": recipes["strong"]})

    assert [entry["unbeaten"] for entry in document["recipes"]] == [False, True]


def test_recipes_share_one_table_and_a_plot(recipes, tmp_path, capsys):
    write_recipes(recipes, tmp_path)
    print_recipes(recipes)

    page, text = (tmp_path / "recipes.md").read_text(encoding="utf-8"), capsys.readouterr().out
    assert "| unbeaten | unbeaten | beaten | **not ranked** |" in page
    assert (tmp_path / "recipes.png").read_bytes().startswith(b"\x89PNG")
    assert all(figure in text for figure in ("40/100", "6/100", "0.2000", "not ranked"))
    assert max(map(len, text.splitlines())) <= 80


def test_recipes_without_refusals_get_a_table_and_no_plot(tmp_path):
    folder = planted(task("arc", *flips(10, both=5)))

    write_recipes(dict.fromkeys("ab", (folder, analyse(folder))), tmp_path)

    assert [path.name for path in tmp_path.iterdir()] == ["recipes.md"]
    assert "nbeaten" not in (tmp_path / "recipes.md").read_text(encoding="utf-8")
