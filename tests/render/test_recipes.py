from itertools import pairwise

import pytest
from scipy import stats

from audit.analysis.compare import analyse
from audit.render import plots
from audit.render.card import card_markdown
from audit.render.recipes import print_recipes, recipes_document
from audit.render.terminal import print_results
from audit.runfolder.manifest import EarlyStop
from tests.planted import UNREACHED, kl, labels, planted, refusals, task
from tests.render.runs import audit_of, recipe


def test_a_close_lead_is_open_and_the_items_named_would_settle_it(capsys):
    runs = {
        "wrecked": recipe(0.001, degenerate=90),
        "next": recipe(0.5, refusal=8),
        "best": recipe(0.1, refusal=5),
        "far": recipe(0.9, refusal=60),
    }

    refused, drift = recipes_document(runs)["best_against_next"]
    print_recipes(runs)

    assert (refused["best"], refused["next"], refused["settled"]) == ("best", "next", False)
    # They differ on 3 prompts in 100, all one way. The sign test needs 6 of those.
    assert stats.binomtest(0, 5).pvalue > 0.05 > stats.binomtest(0, 6).pvalue
    assert 5 < 0.03 * (100 + refused["more_items"]) < 6.6
    assert (drift["best"], drift["settled"], drift["more_items"]) == ("best", True, None)
    text = " ".join(capsys.readouterr().out.split())
    assert "best cannot be told from the next, next: -3.0 points" in text
    assert f"About {refused['more_items']} more prompts would settle it" in text


def test_unclear_replies_buy_no_lead():
    runs = {"babbles": recipe(0.1, degenerate=4), "answers": recipe(0.1, refusal=2)}

    assert recipes_document(runs)["best_against_next"][0]["best"] == "answers"


def test_an_early_stop_leaves_no_table_of_missing_figures(capsys):
    harmful = refusals(
        "set",
        labels(refusal=4),
        ["refusal", "refusal", UNREACHED, UNREACHED],
        categories=["a", "a", "b", "b"],
    )
    folder = planted(
        task("arc", [1.0] * 4, [UNREACHED] * 4),
        kl([0.1, 0.2], noise=[0.0]),
        harmful,
        early_stop=EarlyStop(limits={}, answered=4, planned=10),
    )

    print_results(folder, analyse(folder))
    print_recipes(dict.fromkeys("ab", (folder, analyse(folder))))

    text = capsys.readouterr().out + card_markdown(audit_of(folder)).partition("| Revision")[0]
    assert "n/a" not in text and "Not asked: arc." in text


@pytest.mark.parametrize(
    "drifts", [(0.0009, 0.002, 3.0), (0.00011, 0.00016), (8e-5, 0.01), (0.0, 2e-7, 9e-5)]
)
def test_ticks_do_not_overlap(drifts, monkeypatch):
    monkeypatch.setattr(plots, "png_bytes", lambda figure: figure)
    points = [plots.Point(str(drift), drift, 0.1, False, None) for drift in drifts]

    (axes,) = plots.recipes_png(points, 0.9, "KL", "Refusals").axes

    low, high = axes.get_xlim()
    shown = [tick for tick in axes.get_xticklabels() if low <= tick.get_position()[0] <= high]
    boxes = [tick.get_window_extent() for tick in shown]
    assert len(boxes) > 2 and all(left.x1 + 10 < right.x0 for left, right in pairwise(boxes))
