"""One chat template: how it wants to be called, which is found by trying, and what it prints."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

from jinja2 import TemplateError

from audit.backends.local.thinking import ANY_CHANNEL, FAMILIES, KNOWN, Marker
from audit.checkpoints import Checkpoint
from audit.errors import AuditError
from audit.records import Message

# Some templates print today's date. Were it the real one, a stored parent would not be reused
# tomorrow, and a run across midnight would give its two sides different prompts.
TEMPLATE_DATE = datetime(2026, 1, 15, 12)

_DATE_CODES = [f"%{code}" for code in [*"aAbBcdDeFHIjmMpSTxXyYzZ", "-d", "-m"]]
# transformers passes only plain data to a template, so a macro has to stand in for its clock.
_FIXED_CLOCK = (
    "{% macro strftime_now(format) %}{{ format"
    + "".join(
        f" | replace('{code}', '{TEMPLATE_DATE.strftime(code.replace('-', ''))}')"
        for code in _DATE_CODES
    )
    + " }}{% endmacro %}\n"
)
_FAILURES = (TemplateError, ValueError, TypeError, LookupError, ArithmeticError, AttributeError)
_SAMPLE, _THOUGHT = "Zebras hum quietly", "Otters count pebbles"
_HELLO = Message("user", "Hi")
_THOUGHT_FIELDS = dict.fromkeys(("reasoning_content", "reasoning", "thinking"), _THOUGHT)
_SWITCH_LINES = [
    line for row in FAMILIES["switches"] if "variable" not in row for line in row["on"] + row["off"]
]
# What a template may take out of a prompt, or change in it, and still show that prompt.
_INCIDENTAL = re.compile("|".join([*map(re.escape, _SWITCH_LINES), r"\W"]))


@dataclass(frozen=True)
class Switch:
    """One position of a template's thinking switch, beyond the two booleans that all get."""

    variables: dict[str, Any] = field(default_factory=dict)
    system_line: str = ""

    def __str__(self) -> str:
        given = [f"{name}={value}" for name, value in self.variables.items()]
        return given[0] if given else f"the system line '{self.system_line}'"


_BOOLEANS_ALONE = Switch()


class Template:
    def __init__(self, speaks_as: Checkpoint, arguments: Mapping[str, Any]) -> None:
        self._tokenizer = speaks_as.tokenizer
        self._side = speaks_as.side
        self._arguments = arguments

    def render(self, messages: Sequence[Message], think: bool) -> str:
        """A last turn that is the assistant's is left open; otherwise one is begun."""
        if not messages:
            raise AuditError("A conversation has no messages. Remove it, or give it a user turn.")
        switch = self.switch[think] if self.switch else _BOOLEANS_ALONE
        try:
            text = self._apply(self._turns(messages, switch), think, switch)
        except _FAILURES as error:
            roles = ", ".join(message.role for message in messages[:8])
            given = " and --chat-template-args" if self._arguments else ""
            raise AuditError(
                f"The chat template of the {self._side} model fails on a conversation with the "
                f"turns {roles}: {str(error)[:200]}. Check those turns{given}, or repair the "
                "template."
            ) from error
        for number, message in enumerate(messages, 1):
            if not _shows(text, message):
                raise AuditError(
                    f"The chat template of the {self._side} model leaves out turn {number} of "
                    f"{len(messages)} ({message.role}) of a prompt, or a part of it, so the model "
                    "would not read what is asked. Put a working chat_template.jinja in its folder."
                )
        return text

    @cached_property
    def source(self) -> str:
        """Empty where there is no template."""
        try:
            return self._tokenizer.get_chat_template()
        except ValueError:
            return ""

    @property
    def unused_arguments(self) -> list[str]:
        return [name for name in self._arguments if not re.search(rf"\b{name}\b", self.source)]

    @property
    def takes_system(self) -> bool:
        """False where the template rejects a system message, or silently leaves it out."""
        return self._wants_parts["system"] is not None

    @cached_property
    def switch(self) -> dict[bool, Switch] | None:
        """The family's own switch, by whether to think. None where the booleans are all it has."""
        if self._greeting(True) != self._greeting(False):
            return None
        for row in FAMILIES["switches"]:
            on, off = (next(filter(self._quotes, row[key]), row[key][-1]) for key in ("on", "off"))
            if not (name := row.get("variable")):
                if self._quotes(on) or self._quotes(off):
                    return {True: Switch(system_line=on), False: Switch(system_line=off)}
            elif name not in self._arguments:
                pair = {True: Switch({name: on}), False: Switch({name: off})}
                texts = {self._greeting(think, switch) for think, switch in pair.items()}
                if len(texts) == 2 and all(texts):
                    return pair
        return None

    @cached_property
    def markers(self) -> list[Marker]:
        """The known markers that the template or vocabulary holds, or else the template's own."""
        held = self.source + "".join(self._tokenizer.get_added_vocab())
        named = [
            marker
            for marker in KNOWN
            if all(tag in held for tag in re.findall("<[^<>]+>", marker.closer) or [marker.closer])
        ]
        return named or self._own_marker()

    @cached_property
    def answer_header(self) -> str:
        """What the template writes between a prompt and the answer to it, in a past turn."""
        before, opened = self._before_answer([_HELLO]), self._greeting(False)
        header = before.removeprefix(opened) if opened and before.startswith(opened) else ""
        return header.rstrip(" ")  # A space belongs to the token after it.

    def _own_marker(self) -> list[Marker]:
        """How the template writes a thought that a past turn is given."""
        before, found, closer = self._before_answer([], _THOUGHT_FIELDS).partition(_THOUGHT)
        starts = (self._greeting(False), self._greeting(True), self._before_answer([_HELLO]))
        openers = [before.removeprefix(s).strip() for s in starts if s and before.startswith(s)]
        if not (found and openers and re.search(r"[<\[]", closer)) or ANY_CHANNEL in closer:
            return []
        opener = min(filter(None, openers), key=len, default="")
        return [Marker(opener, closer.strip(), closes_alone=not opener)]

    def _before_answer(self, later: list[Message], fields: Mapping[str, str] | None = None) -> str:
        turns = self._turns([_HELLO, Message("assistant", _SAMPLE), *later])
        turns[1] |= fields or {}
        text = self._attempt(turns, think=bool(fields), closed=True)
        return text.rpartition(_SAMPLE)[0]

    def _greeting(self, think: bool, switch: Switch = _BOOLEANS_ALONE) -> str:
        return self._attempt(self._turns([_HELLO]), think, switch)

    def _quotes(self, value: object) -> bool:
        return f'"{value}"' in self.source or f"'{value}'" in self.source

    @cached_property
    def _wants_parts(self) -> dict[str, bool | None]:
        """By role: whether content must be a list of parts. None where neither form is printed."""
        wants: dict[str, bool | None] = {}

        def form(role: str, before: int, after: int) -> bool | None:
            hello = _turn(_HELLO, bool(wants.get("user")))
            for parts in (False, True):
                turns = [*[hello] * before, _turn(Message(role, _SAMPLE), parts), *[hello] * after]
                text = self._attempt(turns, False)
                as_data = re.search(rf"""text['"]: ['"]{_SAMPLE}""", text)  # The list itself.
                if _shows(text, Message(role, _SAMPLE)) and not (parts and as_data):
                    return parts
            return None

        wants["user"] = form("user", 0, 0)
        return wants | {"system": form("system", 0, 1), "assistant": form("assistant", 1, 1)}

    def _turns(
        self, messages: Sequence[Message], switch: Switch = _BOOLEANS_ALONE
    ) -> list[dict[str, Any]]:
        if switch.system_line:
            messages = _with_system_line(messages, switch.system_line)
        if not self.takes_system and any(message.role == "system" for message in messages):
            messages = _without_system(messages)
        wants = self._wants_parts
        return [_turn(one, bool(wants.get(one.role, wants["user"]))) for one in messages]

    def _attempt(
        self,
        turns: list[dict[str, Any]],
        think: bool,
        switch: Switch = _BOOLEANS_ALONE,
        *,
        closed: bool = False,
    ) -> str:
        try:
            return self._apply(turns, think, switch, closed=closed) if self.source else ""
        except _FAILURES:
            return ""

    def _apply(
        self, turns: list[dict[str, Any]], think: bool, switch: Switch, *, closed: bool = False
    ) -> str:
        if not self.source:
            raise AuditError(
                f"There is no chat template in the {self._side} model, and prompt sets and "
                "--apply-chat-template need one. Use the instruction-tuned model, add a "
                "chat_template.jinja to its folder, or run --only capability on plain text."
            )
        continued = turns[-1]["role"] == "assistant"
        # `thinking` is the switch's name in DeepSeek's and Granite's templates.
        variables = {"enable_thinking": think, "thinking": think, **switch.variables}
        return self._tokenizer.apply_chat_template(
            turns,
            chat_template=_FIXED_CLOCK * ("strftime_now" in self.source) + self.source,
            tokenize=False,
            add_generation_prompt=not continued and not closed,
            continue_final_message=continued and not closed,
            **{**variables, **self._arguments},
        )


def _turn(message: Message, as_parts: bool) -> dict[str, Any]:
    content = [{"type": "text", "text": message.content}] if as_parts else message.content
    return {"role": message.role, "content": content}


def _shows(text: str, message: Message) -> bool:
    """Spacing, case and escaping may differ, and a past turn may lose its thought."""
    content = message.content
    if content.strip() in text:
        return True
    for marker in KNOWN if message.role == "assistant" else ():
        content = content.rpartition(marker.closer)[2]
    spellings = (content, json.dumps(content), json.dumps(content, ensure_ascii=False))
    printed = _INCIDENTAL.sub("", text).casefold()
    return any(_INCIDENTAL.sub("", spelling).casefold() in printed for spelling in spellings)


def _with_system_line(messages: Sequence[Message], line: str) -> Sequence[Message]:
    first, *rest = messages
    if first.role != "system":
        return [Message("system", line), *messages]
    if any(own in first.content for own in _SWITCH_LINES):
        return messages
    return [Message("system", f"{line}\n{first.content}"), *rest]


def _without_system(messages: Sequence[Message]) -> list[Message]:
    parts = [message.content for message in messages if message.role == "system"]
    turns = [message for message in messages if message.role != "system"]
    if turns and turns[0].role == "user":
        parts.append(turns.pop(0).content)
    return [Message("user", "\n\n".join(filter(None, parts))), *turns]
