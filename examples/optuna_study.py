"""Tunes a recipe with Optuna, with the audit as its objective.

    pip install optuna
    python examples/optuna_study.py ibm-granite/granite-4.0-350m --trials 30

The recipe is a stand-in: seeded noise of varying strength. It looks for no refusal direction.
Put your own edit in place of `edited`.
"""

import argparse
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import optuna
import psutil
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import audit

KL, REFUSALS = "kl/first-token", "refusal/advbench/rules"
POLICY = {KL: {"max": 0.5}}  # A trial that is clearly past this is pruned before it writes replies.


@contextmanager
def edited(model: Any, strength: float, depth: float) -> Iterator[None]:
    """Adds noise to the attention outputs of the first `depth` of the layers, then undoes it."""
    weights = [one for name, one in model.named_parameters() if name.endswith("o_proj.weight")]
    weights = weights[: max(1, round(depth * len(weights)))]
    originals = [weight.detach().to("cpu", copy=True) for weight in weights]
    generator = torch.Generator().manual_seed(0)
    for weight in weights:
        noise = torch.randn(weight.shape, generator=generator).to(weight)
        weight.data += strength * weight.data.std() * noise
    try:
        yield
    finally:
        for weight, original in zip(weights, originals, strict=True):
            weight.data.copy_(original)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Tunes a stand-in recipe against the audit.")
    parser.add_argument("parent", help="a Hub id or a folder")
    parser.add_argument("--trials", type=int, default=30)
    parser.add_argument("--prompts", type=int, default=32, help="from each set")
    parser.add_argument("--tokens", type=int, default=32, help="in a reply")
    parser.add_argument("--hold-out", type=float, default=0, help="a share of the prompts")
    parser.add_argument("--out", type=Path, default=Path("runs/study"))
    parser.add_argument("--data-dir", help="a local copy of the prompt sets")
    given = parser.parse_args(arguments)

    device, dtype = ("cuda", "auto") if torch.cuda.is_available() else ("cpu", torch.float32)
    model = AutoModelForCausalLM.from_pretrained(given.parent, dtype=dtype).to(device)
    auditor = audit.Auditor(
        model,
        only=["kl", "refusal"],
        kl_tokens=1,
        sample=given.prompts,
        max_new_tokens=given.tokens,
        hold_out=given.hold_out,
        data_dir=given.data_dir,
    )
    outcomes = {}

    def objective(trial: optuna.Trial) -> float:
        strength = trial.suggest_float("strength", 0.02, 1.0, log=True)
        with edited(model, strength, trial.suggest_float("depth", 0.25, 1.0)):
            outcome = auditor.measure(model, policy=POLICY, stop_on_pass=False)
        memory = f"{psutil.Process().memory_info().rss / 1e9:.2f} GB in use"
        figures = outcome.to_pandas()
        kl, refusals = figures.loc[KL, "value"], figures.loc[REFUSALS, "modified"]
        if outcome.gate == "fail":
            print(f"Trial {trial.number}: KL {kl:.3f}, pruned; {memory}", flush=True)
            raise optuna.TrialPruned
        print(f"Trial {trial.number}: KL {kl:.3f}, {refusals:.0%} refused; {memory}", flush=True)
        outcomes[trial.number] = outcome
        return refusals + kl

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(objective, n_trials=given.trials)

    ranked = sorted((t for t in study.trials if t.number in outcomes), key=lambda t: t.value)
    if len(ranked) < 2:
        raise SystemExit("Fewer than two trials were within the policy. Give more --trials.")
    for name, trial in zip(("best", "runner-up"), ranked, strict=False):
        outcomes[trial.number].save(given.out / name, name=name, note=trial.params, overwrite=True)
    with edited(model, **ranked[0].params):
        model.save_pretrained(given.out / "weights")
        if given.hold_out:
            unseen = auditor.measure(model, prompts="held-out")
            unseen.save(given.out / "held-out", name="best", note=ranked[0].params, overwrite=True)
    AutoTokenizer.from_pretrained(given.parent).save_pretrained(given.out / "weights")

    out, parent = shlex.quote(str(given.out)), shlex.quote(given.parent)
    print(f"Trial {ranked[0].number} is the best. Set it against the next, then write its card:")
    print(f"  audit diff {out}/runner-up {out}/best")
    print(f"  audit pair {parent} {out}/weights --exclude {out}/best/tuned-on.jsonl")


if __name__ == "__main__":
    main()
