from dataclasses import replace

import pytest

from audit.render.page.report import write_report
from tests.browser import chromium, visit  # noqa: F401
from tests.planted import labels, over_refusals
from tests.render.runs import audit_of


@pytest.fixture
def report(visit, tmp_path):  # noqa: F811
    """Opens a run's report in the browser, at an address within it."""

    def open_report(folder, at="", include_harmful=False, **options):
        file = tmp_path / "report.html"
        write_report(audit_of(folder), file, include_harmful=include_harmful)
        return visit(file.as_uri() + at, **options)

    return open_report


@pytest.fixture
def two_judges():
    """Of 10 safe prompts, `strict` alone calls the modified model's last two replies refusals."""
    parent = labels(refusal=4, compliance=6)
    rules = over_refusals("xstest", parent, labels(compliance=10))
    strict = over_refusals("xstest", parent, labels(compliance=8, refusal=2), scorer="strict")
    reasons = [replace(score, reason=f"It reads as {score.label}.") for score in strict.scores]
    return replace(rules, metrics=rules.metrics + strict.metrics, scores=rules.scores + reasons)
