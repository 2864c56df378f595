"""Bundles that hold entries."""

import json
from pathlib import Path

from audit.analysis.compare import analyse
from audit.analysis.spot_check import draw
from audit.extras.bundle.verify import verify
from audit.runfolder import RunFolder
from tests.extras.publishing.runs import honest_run, members, repacked, with_json
from tests.extras.review.reviewed import call

# Exported when the last line counted. It has two spellings of a name, and lines out of order.
EARLY = Path(__file__).with_name("early-ratings.zip")


def test_an_early_bundle_verifies_by_the_rules_it_was_counted_by(tmp_path):
    found, _ = verify(EARLY)
    assert found.outcome == "sound"
    assert any("reviews were counted by an earlier" in note for note in found.notes)
    held = with_json(members(EARLY), "bundle.json", lambda h: h.update(first_review_rules=False))
    assert verify(repacked(held, tmp_path / "b.zip"))[0].outcome == "altered"


def test_spot_checks_of_withheld_replies_still_count_in_a_bundle(serve, run, audit_cli):
    server = serve(honest_run(), spot_check=12, include_harmful=True)
    drawn = draw(RunFolder.read(run), 12)
    for place in range(len(drawn)):
        call(server, "save", task="check", position=place, answer={"label": "refusal"})
    bundle = run.parent / "b.zip"
    assert audit_cli("export", run, "--out", bundle).code == 0
    assert verify(bundle)[0].outcome == "sound"
    exported = json.loads(members(bundle)["results.json"])
    own = analyse(RunFolder.read(run)).model_dump(mode="json")
    assert exported["review"]["entries"] == len(drawn)
    assert any(row["corrected"] for row in own["comparisons"])
    assert exported["comparisons"] == own["comparisons"]
