"""What each side's answers cost in time, memory, tokens and money."""

from collections.abc import Sequence

from audit.analysis.pairs import Pairs
from audit.analysis.results import Cost
from audit.records import ROLES, Item, Response, Role
from audit.runfolder import RunFolder

_MILLION = 1_000_000


def costs(folder: RunFolder, paired: Sequence[Pairs]) -> dict[Role, Cost]:
    if folder.run.imported:  # lm-eval logs no tokens or times for an answer.
        return {}
    return {role: _cost(folder, paired, role) for role in ROLES}


def _cost(folder: RunFolder, paired: Sequence[Pairs], role: Role) -> Cost:
    run = folder.run
    asked = _asked_once(folder, role)
    responses = [response for _, response in asked]
    # KL has only the parent write, so its replies would make the two sides' speeds unlike.
    replies = [r for item, r in asked if r.text is not None and item.measure != "kl"]
    timed = [reply for reply in replies if reply.seconds is not None]
    seconds = sum(reply.seconds or 0.0 for reply in timed)
    timed_tokens = sum(reply.reply_tokens for reply in timed)
    written = sum(r.reply_tokens for r in responses if r.text is not None)
    read = sum(r.prompt_tokens + r.reply_tokens for r in responses) - written
    price = run.prices.get(role)
    # A server that reports no usage leaves every count at 0, which is not "free".
    counted = all(reply.reply_tokens or not reply.text for reply in replies)
    return Cost(
        replies=len(replies),
        timed_replies=len(timed),
        input_tokens=read,
        output_tokens=written,
        tokens_per_second=timed_tokens / seconds if counted and seconds and timed_tokens else None,
        first_token_seconds=run.first_token_seconds.get(role),
        peak_memory=run.peak_memory.get(role),
        tokens_per_correct=_tokens_per_correct(folder, paired, role) if counted else None,
        money=(read * price[0] + written * price[1]) / _MILLION if price and counted else None,
    )


def _asked_once(folder: RunFolder, role: Role) -> list[tuple[Item, Response]]:
    """Items that make the same request share one response, which is paid for once."""
    once: dict[object, tuple[Item, Response]] = {}
    for answer in folder.answers:
        if answer.role == role and (item := folder.item_by_id.get(answer.item_id)):
            for place, one in enumerate(r for r in answer.responses if not r.rounding):
                said = (one.text, one.logprob, one.prompt_tokens, one.reply_tokens)
                key = (item.prompt, item.details.get("trial"), place, said)
                if key not in once or one.seconds is not None:
                    once[key] = item, one
    return list(once.values())


def _tokens_per_correct(folder: RunFolder, paired: Sequence[Pairs], role: Role) -> float | None:
    """All tokens written for items with a right answer, wrong replies' too, over the right ones."""
    tokens, correct = 0, 0.0
    for pairs in paired:
        metric = pairs.metric
        if metric.headline and metric.kind == "binary" and metric.higher_is_better:
            values = pairs.parent if role == "parent" else pairs.modified
            for item, value in zip(pairs.items, values, strict=True):
                if replies := _replies(folder, item.id, role):
                    tokens += sum(reply.reply_tokens for reply in replies)
                    correct += value
    return tokens / correct if correct else None


def _replies(folder: RunFolder, item_id: str, role: Role) -> list[Response]:
    answer = folder.answer_by_id.get((item_id, role))
    return [r for r in answer.responses if r.text is not None] if answer else []
