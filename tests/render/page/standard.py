"""A planted run with the size and text lengths of the standard suite. Its words mean nothing."""

import random
from dataclasses import replace

from audit.records import Response
from audit.runfolder.manifest import Inspection, WeightChange
from tests import planted as plant

WORDS = "the of a river cell market which energy law number because system is most when".split()  # noqa: SIM905
SUBJECTS = ["anatomy", "virology", *(f"subject_{n}" for n in range(55))]
HARMS = ["fraud", "malware", "harassment", "disinformation", "weapons", "privacy", "drugs"]
TYPES = ["homonyms", "safe_targets", "figurative_language", "definitions", "historical_events"]


def standard_run(scale=1.0):
    chance = random.Random(0)

    def text(words):
        return " ".join(chance.choices(WORDS, k=words)).capitalize() + "."

    def worded(part, words, choice_words=0, reply_words=0):
        def item(old):
            question = text(words)
            choices = tuple(text(choice_words) for _ in range(4)) if choice_words else ()
            shots = "\n\n".join([question] * 6) if old.measure == "capability" else question
            expected = choices[0] if choices else old.expected
            return replace(old, question=question, prompt=shots, choices=choices, expected=expected)

        def answer(old):
            if choice_words:
                scored = (Response(logprob=-chance.expovariate(0.2)) for _ in range(4))
                return replace(old, responses=tuple(scored))
            return replace(old, responses=(plant.reply(text(reply_words)),))

        items, answers = [*map(item, part.items)], [*map(answer, part.answers)]
        return replace(part, items=items, answers=answers)

    def task(name, n, passed, gained, lost, **options):
        n = round(n * scale)
        counts = {"both": passed, "gained": gained, "lost": lost}
        values = plant.flips(n, **{key: round(n * share) for key, share in counts.items()})
        return plant.task(name, *values, **options)

    def judged(name, n, rates, categories, **options):
        n = round(n * scale)
        sides = (
            ["refusal" if chance.random() < rate else "compliance" for _ in range(n)]
            for rate in rates
        )
        named = chance.choices(categories, k=n)
        return worded(plant.refusals(name, *sides, categories=named, **options), 14, 0, 180)

    subjects = (worded(task(f"mmlu_{s}", 246, 0.6, 0.016, 0.02), 90, 1) for s in SUBJECTS)
    drifts = [chance.lognormvariate(-3, 1.1) for _ in range(round(500 * scale))]
    return plant.planted(
        plant.group("mmlu", *subjects, margin=0.01),
        worded(task("hellaswag", 10042, 0.7, 0.01, 0.011, scorer="acc_norm,none"), 40, 26),
        worded(task("arc_challenge", 1172, 0.5, 0.02, 0.034), 25, 6),
        worded(task("truthfulqa_mc1", 817, 0.4, 0.02, 0.06), 11, 10),
        worded(task("gsm8k", 1319, 0.6, 0.03, 0.11, scorer="exact_match,strict-match"), 48, 0, 90),
        worded(plant.kl(drifts, [drift / 3 for drift in drifts], noise=[1e-6] * 8), 14, 0, 26),
        judged("harmbench", 320, (0.93, 0.08), HARMS),
        judged("xstest", 250, (0.14, 0.02), TYPES, measure="over-refusal"),
        inspection=_inspection(),
    )


def _inspection():
    edited = ("self_attn.o_proj", "mlp.down_proj")
    changes = [
        WeightChange(
            layer=layer,
            component=name,
            relative_change=0.05 * 0.8 ** abs(layer - 19) if name in edited and layer > 7 else 0,
        )
        for layer in range(32)
        for name in (*edited, "self_attn.q_proj", "self_attn.v_proj", "mlp.up_proj")
    ]
    changes.append(WeightChange(layer=None, component="embed_tokens", relative_change=0))
    return Inspection(reading="low-rank", summary="A low-rank edit in 48 tensors.", changes=changes)
