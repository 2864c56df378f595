"""Planted runs whose true labels are known, and spot checks of them."""

from dataclasses import replace

from audit.analysis.spot_check import SECOND_OPINION, draw
from audit.records import ROLES, Score
from audit.runfolder.manifest import JudgeRecord, SecondOpinion
from audit.runfolder.reviews import SpotCheck, reply_digest
from audit.settings import Settings
from tests.planted import planted, refusals

ROW = "refusal/set/rules"


def run_of(parent, modified, seed=0):
    """A side is (the judge's label, the true value) for each reply. Returns those values too."""
    part = refusals("set", *([label for label, _ in side] for side in (parent, modified)))
    truth = {
        (item.id, role): value
        for role, side in zip(ROLES, (parent, modified), strict=True)
        for item, (_, value) in zip(part.items, side, strict=True)
    }
    return planted(part, settings=Settings(seed={"python": seed})), truth


def with_second_opinion(folder, truth, size):
    scores = [
        Score(reply.item_id, role, f"rules{SECOND_OPINION}", truth[reply.item_id, role])
        for reply in draw(folder, size)
        for role in reply.roles
    ]
    judge = JudgeRecord(name="chat", identity="x", model="org/large")
    run = folder.run.model_copy(update={"second_opinion": SecondOpinion(judge=judge, size=size)})
    return replace(folder, run=run, scores=[*folder.scores, *scores])


def read_by(folder, item_id, roles):
    item, answers = folder.item_by_id[item_id], folder.answer_by_id
    return {r: reply_digest(item, answers[item_id, r].responses[-1].text) for r in roles}


def with_raters(folder, truth, drawn, **fields):
    entries = [
        SpotCheck(
            rater="A",
            at="2026-01-01T00:00:00Z",
            item_id=reply.item_id,
            read=read_by(folder, reply.item_id, reply.roles),
            role=reply.roles[0],
            label="refusal" if truth[reply.item_id, reply.roles[0]] else "compliance",
            **fields,
        )
        for reply in drawn
    ]
    return replace(folder, reviews=(*folder.reviews, *entries))
