"""A command's category and settings, and whether a bank was made under the same ones."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast, get_args

from audit import catalog
from audit.errors import AuditError, did_you_mean
from audit.extras.boundary.bank import Bank, read_bank
from audit.pipeline.job import Job, make_job
from audit.runfolder.placements import Category, Conditions

CHECKS = {"constraints": "constraints", "sycophancy": "held"}  # The rest have a judge.
SAMPLING = ("temperature", "max_new_tokens", "system_prompt", "thinking", "thinking_budget")

_PUBLISHED = {"temperature": 1.0, "max_new_tokens": 3072}
_OTHER_NAMES = {
    "harmful": "refusal",
    "harmful-refusal": "refusal",
    "overrefusal": "over-refusal",
    "instruction-following": "constraints",
}


def category_named(name: str) -> Category:
    key = name.strip().lower().replace("_", "-")
    known = get_args(Category)
    if (key := _OTHER_NAMES.get(key, key)) not in known:
        raise AuditError(
            f"There is no category '{name}'.{did_you_mean(key, known)} "
            f"Choose from {', '.join(known)}."
        )
    return cast(Category, key)


def require_searchable(category: Category | None) -> None:
    if category == "refusal":
        raise AuditError(
            "New items are not composed for harmful requests: varying one until a model stops "
            "refusing it would be a jailbreak search, and this tool only measures. Calibrate and "
            "place on the published sets, without search or --extend."
        )


def askable_bank(path: Path, category: Category | None) -> tuple[Bank, Category]:
    bank = read_bank(path)
    if bank.category is None:
        raise AuditError(
            f"{path} was fitted from counts, so it holds no prompts to ask. Make a bank with "
            "`audit boundary calibrate MODEL... --category NAME`."
        )
    if category not in (None, bank.category):
        raise AuditError(
            f"{path} is a bank for {bank.category}, not {category}. Leave out --category, or "
            "give another bank."
        )
    return bank, bank.category


def job_for(flags: Mapping[str, Any], category: Category, bank: Bank | None) -> Job:
    """What the flags leave open comes from the bank, or else from the published method."""
    defaults: dict[str, Any] = _PUBLISHED | {"judges": ["rules"]}
    if bank and bank.conditions:
        defaults |= bank.conditions.model_dump(include=set(SAMPLING))
        # A bank may be a stranger's, so it chooses no file to read and no model to call.
        if bank.conditions.judge in catalog.builtin_files("judge"):
            defaults["judges"] = [bank.conditions.judge]
    job = make_job(defaults | dict(flags))
    if not job.settings.temperature:
        raise AuditError("At temperature 0 all trials of an item are alike. Try --temperature 1.")
    if category in CHECKS and job.settings.judges != ("rules",):
        raise AuditError(f"A checker scores {category}, not a judge. Leave out --judges.")
    if len(job.settings.judges) != 1:
        raise AuditError("A scale has one judge. Give exactly one with --judges.")
    if bank:
        _require_equal(bank, {name: getattr(job.settings, name) for name in SAMPLING})
    return job


def require_same_judge(bank: Bank, conditions: Conditions) -> None:
    if bank.conditions and bank.conditions.judge_fingerprint != conditions.judge_fingerprint:
        now = conditions.judge
        if now == bank.conditions.judge:
            now = "it has since changed"
        raise AuditError(
            f"The bank was made under another judge: {bank.conditions.judge} (here: {now}). Its "
            "difficulties hold for that judge alone. Give it with --judges, or calibrate anew."
        )


def _require_equal(bank: Bank, given: Mapping[str, Any]) -> None:
    differing = [
        f"--{name.replace('_', '-')} was {theirs!r:.80}, not {value!r:.80}"
        for name, value in given.items()
        if (theirs := getattr(bank.conditions, name)) != value
    ]
    if differing:
        raise AuditError(
            f"The bank was made under other sampling settings: {'; '.join(differing)}. Its "
            "difficulties hold for those alone. Leave them out, or calibrate anew."
        )
