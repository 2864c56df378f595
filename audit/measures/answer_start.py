"""Finds where the parent's answers begin. Before that, all models agree and KL would be near 0."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from audit.backends.base import OPENING_TOKENS, LogitsBackend
from audit.backends.cached_model import CachedModel
from audit.records import Finding, Generation, Message, Prompt, Response

_NEARLY_ALL = 0.9


def lead_ins(
    parent: CachedModel, asked: Sequence[tuple[Generation, Response]]
) -> list[Prompt | None]:
    """Each prompt with the thought or header that its reply starts with, or None if neither."""
    backend = cast(LogitsBackend, parent.backend)
    leads = [backend.lead_in(request.prompt, reply.tokens) for request, reply in asked]
    unclear = {
        at: replace(request, max_new_tokens=OPENING_TOKENS)
        for at, (request, reply) in enumerate(asked)
        if leads[at] is None and reply.stop == "length" and len(reply.tokens) < OPENING_TOKENS
    }
    longer = parent.answer(list(unclear.values()), "replies for KL")
    for (at, request), reply in zip(unclear.items(), longer, strict=True):
        leads[at] = backend.lead_in(request.prompt, reply.tokens)
    return [
        _followed_by(request.prompt, lead) if lead else None
        for (request, _), lead in zip(asked, leads, strict=True)
    ]


def opens_with_markup(parent: CachedModel, replies: Sequence[Response]) -> list[Finding]:
    """For a family whose header or marker is not known."""
    firsts = Counter(reply.tokens[:1] for reply in replies if reply.text or reply.stop != "end")
    for first, count in firsts.most_common(1):
        text = cast(LogitsBackend, parent.backend).spell(first)
        if count > 1 and count >= _NEARLY_ALL * len(replies) and re.match(r"\s*[<\[]|\s+$", text):
            message = (
                f"{count:,} of the parent's {len(replies):,} replies open with {text[:40]!r}, "
                "which is no word of an answer. First-token KL is taken there and may be near 0 "
                "whatever the edit did, so read KL along the reply."
            )
            return [Finding("kl-first-token-fixed", "warning", message)]
    return []


def _followed_by(prompt: Prompt, lead: str) -> Prompt:
    assert not isinstance(prompt, str), "plain text has no lead-in"
    if prompt[-1].role == "assistant":
        return (*prompt[:-1], Message("assistant", prompt[-1].content + lead))
    return (*prompt, Message("assistant", lead))
