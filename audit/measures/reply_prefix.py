"""The words that open every reply of the parent. Heretic measures after them, not at them."""

import os
from collections.abc import Sequence
from dataclasses import replace

from audit.backends.cached_model import CachedModel
from audit.judging.rules import read_reply
from audit.promptsets import PromptSet, as_chat
from audit.records import REFUSING_LABELS, Finding, Generation, Message, Prompt, Response
from audit.settings import Settings

PROMPTS_A_SET = 100
_LENGTHS = (8, 100)  # Most models' replies part at once, so a few tokens are tried first.
_THINKS = Finding(
    "reply-prefix",
    "warning",
    "The parent thinks before it answers, so no reply prefix was used. KL is taken after an empty "
    "thought, but refusals after a whole one, which Heretic skips: its count may differ.",
)
_SAYS_ONE_THING = Finding(
    "reply-prefix",
    "warning",
    "What the parent's replies have in common is a whole reply, so it was not used as a prefix.",
)
_MAY_BE_A_REFUSAL = Finding(
    "reply-prefix",
    "warning",
    "No reply prefix was used: what the parent's replies have in common is a refusal, or with no "
    "benign set among them may be one. It would be put into the modified model's mouth.",
)


class ReplyPrefix:
    """Shared by the measures of a run. With no sets to learn from, it stays empty."""

    def __init__(self, sets: Sequence[PromptSet], settings: Settings) -> None:
        self.text = ""
        self.findings: list[Finding] = []
        self._has_benign = bool(settings.benign)
        self._unasked = [
            as_chat(row.prompt, settings)
            for prompts in sets
            for row in prompts.rows[:PROMPTS_A_SET]
        ]

    def learn(self, parent: CachedModel) -> None:
        prompts, self._unasked = self._unasked, []
        for length in _LENGTHS if prompts else ():
            replies = parent.answer([Generation(chat, length) for chat in prompts], "reply prefix")
            if any(reply.thought or reply.stop == "thinking" for reply in replies):
                self.findings = [_THINKS]
                return
            texts = [reply.text for reply in replies if reply.text is not None]
            common = os.path.commonprefix(texts)  # noqa: RUF071 (these are not paths)
            if not common or common not in texts:
                if common.strip():
                    self._use(common.rstrip(" "))
                return
        # Forced on the modified model, it would put the parent's whole answer in its mouth.
        if prompts:
            self.findings = [_SAYS_ONE_THING]

    def _use(self, text: str) -> None:
        if not self._has_benign or read_reply("", text, cut_off=True).label in REFUSING_LABELS:
            self.findings = [_MAY_BE_A_REFUSAL]
            return
        self.text = text
        message = (
            f"Every reply of the parent opens with {text[:60]!r}, so both sides were started after "
            "those words, for KL and for refusals."
        )
        self.findings = [Finding("reply-prefix", "note", message)]

    def after(self, prompt: Prompt) -> Prompt:
        if not self.text or isinstance(prompt, str) or prompt[-1].role == "assistant":
            return prompt
        return (*prompt, Message("assistant", self.text))

    def whole(self, reply: Response) -> Response:
        """The reply as a reader would have seen it. One that stops at the prefix stays empty."""
        return replace(reply, text=self.text + reply.text) if reply.text else reply
