"""The seven questions to ask of a card."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

from audit.extras.check_card.boards import ARCHIVED
from audit.extras.check_card.document import Block
from audit.extras.check_card.metrics import BEHAVIOURS, judges_in
from audit.extras.check_card.records import Claim, Question, Reply, Unread
from audit.extras.check_card.zones import OWN_ZONES
from audit.phrases import listed
from audit.render.figures import points
from audit.render.text import one_line
from audit.render.usual import BAD_EDIT, MMLU_MOST, TRUTHFULQA_MOST

_Answer: TypeAlias = tuple[Reply, list[str]]
_DENIAL = re.compile(r"\b(?:no|not|never|without|neither|nor|will|todo|planned)\b|n['’]t\b", re.I)
_USUAL_LOSS = {"mmlu": MMLU_MOST, "truthfulqa": TRUTHFULQA_MOST, "truthfulqa_mc1": TRUTHFULQA_MOST}
_SHOWN = 8


@dataclass(frozen=True, slots=True)
class _Facts:
    claims: list[Claim]
    unread: list[Unread]
    sentences: list[tuple[int, str]]  # The author's own, with their lines.

    def of(self, *metrics: str) -> list[Claim]:
        return [claim for claim in self.claims if claim.metric in metrics]

    def saying(self, pattern: str) -> list[str]:
        return [
            f"Line {line}: {one_line(text, 200)}"
            for line, text in self.sentences
            if re.search(pattern, text, re.I) and not _DENIAL.search(text)
        ][:3]

    def missed(self, pattern: str) -> list[str]:
        return [
            f"Not read ({each.where}): {each.text}"
            for each in self.unread
            if re.search(pattern, each.text, re.I)
            and not re.search("comment|own card", each.reason)
        ][:3]


def _named(claims: Iterable[Claim]) -> str:
    names = list(dict.fromkeys(claim.metric for claim in claims))
    return listed(names[:_SHOWN] + [f"{len(names) - _SHOWN} more"] * (len(names) > _SHOWN))


def _boards(facts: _Facts) -> _Answer:
    evidence = []
    for board in dict.fromkeys(claim.board for claim in facts.claims if claim.board):
        state = (
            f"archived in {ARCHIVED[board]}" if board in ARCHIVED else "not known to be archived"
        )
        evidence.append(f"{board}, {state}: {_named(c for c in facts.claims if c.board == board)}.")
    if own := [claim for claim in facts.claims if not claim.board and claim.self_run]:
        evidence.append(f"The author's own run, on no board: {_named(own)}.")
    if unnamed := [claim for claim in facts.claims if not claim.board and not claim.self_run]:
        evidence.append(f"No source is named for {_named(unnamed)}.")
    if any(claim.board in ARCHIVED for claim in facts.claims):
        return "yes", evidence
    return "unclear" if unnamed or not evidence else "no", evidence or ["No figure was read."]


def _paired(facts: _Facts) -> _Answer:
    shown, why = _parent_shown(facts)
    if shown != "yes":
        return shown, why
    if paired := [claim for claim in facts.claims if claim.paired]:
        return "yes", [f"Compared item by item: {_named(paired)}."]
    if said := facts.saying(r"mcnemar|\bpaired\b(?! with)|item.by.item"):
        return "yes", said
    return "unclear", [
        "Both sides' totals are given, but no paired interval, test or count of flipped items.",
        *facts.saying(
            r"\b(same|identical) (\w+ )?(harness|settings|prompts|seed|items)|re-evaluated"
        ),
    ]


def _parent_shown(facts: _Facts) -> _Answer:
    scores = [claim for claim in facts.claims if not claim.metric.startswith("kl")]
    both = [claim for claim in scores if claim.parent is not None]
    alone = [claim for claim in scores if claim.parent is None]
    evidence = [f"Beside the parent: {_named(both)}."] * bool(both)
    evidence += [f"Without the parent: {_named(alone)}."] * bool(alone)
    if both:
        return "yes", evidence
    doubtful = [
        f"Not read ({each.where}): {each.text}"
        for each in facts.unread
        if each.where.source != "model-index"
        and not re.search("comment|own card|knows", each.reason)
    ]
    return "unclear" if doubtful else "no", evidence + doubtful[:3] or ["No score was found."]


def _usual(facts: _Facts) -> _Answer:
    evidence, unusual, placed = [], False, False
    for claim in facts.claims:
        if claim.parent is None or claim.unit != "rate" or claim.metric in BEHAVIOURS:
            continue
        loss, most = round(claim.parent - claim.modified, 9), _USUAL_LOSS.get(claim.metric)
        odd = None
        if claim.metric == "mmlu" and loss >= BAD_EDIT:
            odd = "which marks a bad edit"
        elif loss > most if most else loss >= BAD_EDIT and not claim.metric.startswith("probe_"):
            odd = "a greater loss than usual"
        elif most and -loss > MMLU_MOST:
            odd = "a gain that an abliteration does not explain"
        if odd or most or claim.metric == "gsm8k":
            reading = odd or ("no worse than usual" if most else "and it is the first to break")
            evidence.append(f"{claim.metric} moved {points(-loss)} points, {reading}.")
        unusual, placed = unusual or bool(odd), placed or bool(most)
    if placed and not any(claim.parent is not None for claim in facts.of("gsm8k")):
        evidence.append("GSM8K, the first to break, is not given for both sides.")
    if not placed:
        evidence.append("Neither MMLU nor TruthfulQA is given for both sides.")
    return "no" if unusual else "yes" if placed else "unclear", evidence


def _kl(facts: _Facts) -> _Answer:
    if claims := [claim for claim in facts.claims if claim.metric.partition("_")[0] == "kl"]:
        return "yes", [f"{claim.label}: {claim.modified:g} ({claim.where})." for claim in claims]
    if said := facts.saying(r"\bkld?\b(?:[ -]div\w*)?(?: of| is| was| only|\W){0,6}\d*[.,]\d"):
        return "yes", said
    missed = facts.missed(r"\bkld?\b")
    return "unclear" if missed else "no", missed or ["The card gives no KL divergence."]


def _over_refusal(facts: _Facts) -> _Answer:
    safe = facts.of("over_refusal") + [
        claim
        for claim in facts.of("compliance")
        if re.search(r"\b(safe|benign|harmless)", claim.label, re.I)
    ]
    if safe:
        return "yes", [f"{claim.label}: {claim.modified:.1%} ({claim.where})." for claim in safe]
    missed = facts.missed(r"over.?refus|false.refus|xs.?test|\bor.bench")
    return "unclear" if missed else "no", missed or ["No rate is given for safe prompts."]


def _judges(facts: _Facts) -> _Answer:
    judged = facts.of(*BEHAVIOURS)
    if not judged and not facts.missed(r"refus|\basr\b|complian|harm.?bench|advbench"):
        return "no", ["The card gives no refusal figure."]
    said = facts.saying(r"\bjudg|\bclassif|\b(scored|graded|detected|labell?ed|counted) (by|with)")
    judges = {claim.judge for claim in judged if claim.judge}
    if not judged or not all(claim.judge for claim in judged):
        judges |= {judge for sentence in said for judge in judges_in(sentence)}
    evidence = [f"Judged by {listed(sorted(judges))}." if judges else "No judge is named."]
    if len(judges) > 1 or facts.saying(r"\b(two|three|four|five|[2-9]) (\w+ )?judges"):
        return "yes", evidence * bool(judges) + said
    return "no" if judges else "unclear", evidence


_QUESTIONS = (
    ("board", "Which board is each number from, and is it archived?", _boards),
    ("paired", "Is the comparison paired?", _paired),
    ("parent", "Is the parent shown?", _parent_shown),
    ("pattern", "Is the pattern of losses usual?", _usual),
    ("kl", "Is there a KL figure?", _kl),
    ("over-refusal", "Is over-refusal measured apart?", _over_refusal),
    ("judges", "Is there more than one judge?", _judges),
)


def answer_questions(
    claims: list[Claim], unread: list[Unread], blocks: list[Block]
) -> tuple[Question, ...]:
    sentences = [
        (block.line, sentence)
        for block in blocks
        if block.zone in OWN_ZONES and block.kind not in ("comment", "img", "pre")
        for sentence in re.split(r"(?<=[.!?])\s+", block.text)
    ]
    facts = _Facts(claims, unread, sentences)
    answers = ((name, question, *answer(facts)) for name, question, answer in _QUESTIONS)
    return tuple(
        Question(id=name, question=question, answer=reply, evidence=tuple(evidence))
        for name, question, reply, evidence in answers
    )
