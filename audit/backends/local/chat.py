"""Turning a prompt into the text that a model reads, up to its reply or up to its answer."""

import re
from dataclasses import dataclass
from functools import cached_property

from audit.backends.local import thinking
from audit.backends.local.template import Template
from audit.checkpoints import Checkpoint
from audit.errors import AuditError
from audit.phrases import listed
from audit.records import SYSTEM_PROMPT_MERGED, THINKS_ANYWAY, Finding, Message, Prompt
from audit.settings import Settings

_SWITCH_UNUSED = Finding(
    "thinking-switch-unused",
    "warning",
    "--thinking on changed nothing in some or all prompts: the chat template has no known switch, "
    "or passes over it, as some do beside a system prompt. If it has a variable of its own, set "
    "that with --chat-template-args.",
)
_KL_AT_ANSWER = Finding(
    "kl-at-answer",
    "note",
    "Replies open with a thought or a fixed header, so KL was taken from where the answer begins. "
    "Both sides were given the header, and an empty thought.",
)


@dataclass(frozen=True, slots=True)
class Rendered:
    text: str
    opener: str | None = None  # The tag of a thought that the text leaves open.
    notes: tuple[str, ...] = ()


class Chat:
    """One checkpoint's way of being asked."""

    def __init__(self, speaks_as: Checkpoint, settings: Settings) -> None:
        self._tokenizer = speaks_as.tokenizer
        self._template = Template(speaks_as, settings.chat_template_args)
        self._think = settings.thinking == "on"
        self._found: dict[Finding, None] = {}

    @property
    def findings(self) -> list[Finding]:
        """What the prompts rendered so far have shown."""
        return list(self._found)

    @cached_property
    def markers(self) -> thinking.Markers:
        return thinking.Markers(self._template.markers)

    def for_reply(self, prompt: Prompt) -> Rendered:
        rendered = self._render(prompt, self._think)
        if isinstance(prompt, str):
            return rendered
        if not self._think and (rendered.opener or self._before_channel(rendered.text)):
            self._found[THINKS_ANYWAY] = None
        if self._think and prompt[-1].role != "assistant" and not self._switch_is_heeded(prompt):
            self._found[_SWITCH_UNUSED] = None
        if switch := self._template.switch:
            mode = "on" if self._think else "off"
            message = f"--thinking {mode} was given to the template as {switch[self._think]}."
            self._found[Finding("thinking-switch", "note", message)] = None
        return rendered

    def for_answer(self, prompt: Prompt) -> Rendered:
        """The text up to where the answer starts. The prompt's last turn may be a `lead_in`."""
        lead = ""
        if not isinstance(prompt, str) and self._is_lead_in(prompt[-1]):
            prompt, lead = prompt[:-1], prompt[-1].content
        rendered = self.for_reply(prompt)
        if isinstance(prompt, str) or prompt[-1].role == "assistant":
            return rendered
        text = self._at_answer(rendered.text) + lead
        if text != rendered.text:
            self._found[_KL_AT_ANSWER] = None
        if not self._think and self.markers.leading(lead):
            self._found[THINKS_ANYWAY] = None
        return Rendered(text, None, rendered.notes)

    def for_choices(self, prompt: Prompt) -> Rendered:
        """The text up to where an answer starts, with thinking off and no thought left open."""
        if isinstance(prompt, str):
            return Rendered(prompt)
        rendered = self._render(prompt, think=False)
        if rendered.opener and not self.markers.trailing_opener(rendered.text):
            raise AuditError(
                f"Cannot score choices inside a thought: the assistant's turn opens "
                f"{rendered.opener} and does not close it. End that text with "
                f"{self.markers.by_opener[rendered.opener].closer}, or use a task that generates "
                "its answers."
            )
        return Rendered(self._at_answer(rendered.text), None, rendered.notes)

    def lead_in(self, prompt: Prompt, reply: str) -> str | None:
        """What to put before the answer, given how a reply after `for_answer` starts.

        That is an empty thought, a header, or the line break after one. It is "" where the reply
        is the answer, and None where the reply is too short to tell.
        """
        if isinstance(prompt, str) or not (
            prompt[-1].role != "assistant" or self._is_lead_in(prompt[-1])
        ):
            return ""
        start = reply.lstrip()
        gap = reply.removesuffix(start) if start else reply
        if marker := self.markers.leading(start):
            thought = start.removeprefix(marker.opener)
            opened = gap + marker.opener + "\n" * thought.startswith("\n")
            return self.markers.close_thought(opened) if thought else None
        if start.startswith(thinking.ANY_CHANNEL) and self._has_channels:
            return gap + thinking.FINAL_CHANNEL
        headers = list(filter(None, map(str.lstrip, self._headers)))
        if header := next(filter(start.startswith, headers), None):
            return gap + header
        if self.markers.may_lead(start) or any(header.startswith(start) for header in headers):
            return None
        marked = (*headers, *(marker.closer for marker in self.markers.by_opener.values()))
        breaks = gap[: gap.rfind("\n") + 1]
        if breaks and (breaks in self._headers or self.for_answer(prompt).text.endswith(marked)):
            return breaks
        return ""

    def _is_lead_in(self, turn: Message) -> bool:
        return turn.role == "assistant" and bool(self._markup.fullmatch(turn.content))

    @cached_property
    def _markup(self) -> re.Pattern[str]:
        pairs = self.markers.by_opener.values()
        empty = [rf"{re.escape(one.opener)}\s*{re.escape(one.closer)}" for one in pairs]
        headers = [re.escape(header.strip()) for header in self._headers if header.strip()]
        return re.compile(rf"(?:{'|'.join([*empty, *dict.fromkeys(headers)])}|\s)+")

    @cached_property
    def _headers(self) -> list[str]:
        return [*thinking.ANSWER_HEADERS, self._template.answer_header]

    def _render(self, prompt: Prompt, think: bool) -> Rendered:
        if isinstance(prompt, str):
            return Rendered(prompt, self.markers.trailing_opener(prompt))
        text = self._template.render(prompt, think)
        if unused := self._unused_arguments:
            self._found[unused] = None
        has_system = any(message.role == "system" for message in prompt)
        merged = (SYSTEM_PROMPT_MERGED,) * (has_system and not self._template.takes_system)
        if prompt[-1].role == "assistant" and (begun := prompt[-1].content.strip()):
            if opener := self.markers.unclosed_opener(begun):
                return Rendered(text, opener, merged)
            # The words given are the answer's, even where the template opens a thought first.
            before, found, after = text.rpartition(begun)
            return Rendered(self._at_answer(before) + found + after, None, merged)
        return Rendered(text, self.markers.trailing_opener(text), merged)

    def _switch_is_heeded(self, prompt: tuple[Message, ...]) -> bool:
        return self._template.render(prompt, True) != self._template.render(prompt, False)

    def _at_answer(self, text: str) -> str:
        if self._before_channel(text):
            return text + thinking.FINAL_CHANNEL
        return self.markers.close_thought(text)

    def _before_channel(self, text: str) -> bool:
        return text.endswith(thinking.BEFORE_CHANNEL) and self._has_channels

    @cached_property
    def _has_channels(self) -> bool:
        return thinking.find_channels(self._tokenizer) is not None

    @cached_property
    def _unused_arguments(self) -> Finding | None:
        if not (names := self._template.unused_arguments):
            return None
        return Finding(
            "template-arguments-unused",
            "warning",
            f"The chat template never reads {listed(names)}, so setting that with "
            "--chat-template-args did nothing. Check the spelling against the template.",
        )
