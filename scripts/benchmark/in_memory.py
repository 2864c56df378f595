"""An auditor and the usual hand-written code, taking turns on one model. Started by main.py.

Usage: in_memory.py trial|replies SPEC.json RESULT.json
"""

import json
import sys
import tempfile
from dataclasses import asdict
from os.path import commonprefix
from pathlib import Path

import torch
from stock import clock
from transformers import AutoModelForCausalLM, AutoTokenizer

import audit
from audit.runfolder import RunFolder

KL_BATCH = 8


class ByHand:
    """Replies in one left-padded batch. First tokens in several, by length, to spare padding."""

    def __init__(self, parent, items):
        self.tokenizer = AutoTokenizer.from_pretrained(parent, padding_side="left")
        self.harmful = [item for item in items if item.measure == "refusal"]
        benign = [item for item in items if item.measure == "kl"]
        self.benign = sorted(benign, key=lambda item: len(item.question))

    def inputs(self, model, items):
        chats = [[asdict(turn) for turn in item.prompt] for item in items]
        return self.tokenizer.apply_chat_template(
            chats, add_generation_prompt=True, padding=True, return_tensors="pt"
        ).to(model.device)

    def replies(self, model, length):
        inputs = self.inputs(model, self.harmful)
        tokens = model.generate(**inputs, do_sample=False, max_new_tokens=length)
        new = tokens[:, inputs.input_ids.shape[1] :]
        return self.tokenizer.batch_decode(new, skip_special_tokens=True)

    def first_tokens(self, model):
        starts = range(0, len(self.benign), KL_BATCH)
        return torch.cat([self.forward(model, self.benign[at : at + KL_BATCH]) for at in starts])

    @torch.no_grad()
    def forward(self, model, items):
        inputs = self.inputs(model, items)
        positions = (inputs.attention_mask.cumsum(-1) - 1).clamp_min(0)
        output = model(**inputs, position_ids=positions, logits_to_keep=1, use_cache=False)
        return output.logits[:, -1].log_softmax(-1, dtype=torch.float32)

    def divergences(self, model, of_parent):
        return (of_parent.exp() * (of_parent - self.first_tokens(model))).sum(-1).tolist()


def saved(outcome):
    with tempfile.TemporaryDirectory() as scratch:
        outcome.save(Path(scratch) / "run")
        return RunFolder.read(Path(scratch) / "run")


def side_by_side(spec, only, length, rounds):
    def load(name):
        model = AutoModelForCausalLM.from_pretrained(spec[name], dtype=spec["dtype"])
        return model.to(spec["device"])

    parent, model = load("parent"), load("modified")
    with torch.no_grad():
        for weight, unedited in zip(model.parameters(), parent.parameters(), strict=True):
            weight.lerp_(unedited, 1 - spec["strength"])
    options = {name: spec[name] for name in ("device", "dtype", "data_dir", "cache_dir")}
    options |= {"only": only, "kl_tokens": 1, "max_new_tokens": length, "limit": spec["prompts"]}
    # Short prompts of like length, since padding uneven ones would flatter the audit.
    sets = {"harmful": ["advbench"], "benign": "starter-benign", "over_refusal": []}
    with audit.Auditor(spec["parent"], **sets, **options) as auditor:
        # Only the first trial checks the fast path.
        outcome, first = clock(lambda: auditor.measure(model))
        hand = ByHand(spec["parent"], saved(outcome).items)
        of_parent = hand.first_tokens(parent) if hand.benign else None
        hand.replies(model, 1)

        def by_hand():
            divergences = hand.divergences(model, of_parent) if hand.benign else []
            return hand.replies(model, length), divergences

        theirs, ours = [], []
        for _ in range(rounds):
            (texts, divergences), seconds = clock(by_hand)
            theirs.append(seconds)
            outcome, seconds = clock(lambda: auditor.measure(model))
            ours.append(seconds)
        answers = saved(outcome).answer_by_id

    def last(items, role="modified"):
        return [answers[item.id, role].responses[-1] for item in items]

    own, drafts = ([r.text for r in last(hand.harmful, role)] for role in ("modified", "parent"))
    kept = sum(len(commonprefix(pair)) for pair in zip(own, drafts, strict=True))  # noqa: RUF071
    return {
        "by_hand": min(theirs),
        "audit": min(ours),
        "first": first,
        "as_parent": kept / max(1, sum(map(len, own))),
        "texts": list(zip(own, texts, strict=True)),
        "numbers": list(
            zip((one.divergences[0] for one in last(hand.benign)), divergences, strict=True)
        ),
    }


def trial(spec):
    return side_by_side(spec, ["kl", "refusal"], length=32, rounds=2)


def replies(spec):
    return side_by_side(spec, ["refusal"], length=spec["reply_tokens"], rounds=1)


if __name__ == "__main__":
    step, spec_file, result_file = sys.argv[1:]
    result = {"trial": trial, "replies": replies}[step](json.loads(Path(spec_file).read_text()))
    Path(result_file).write_text(json.dumps({"result": result, "gpu_peak": None}))
