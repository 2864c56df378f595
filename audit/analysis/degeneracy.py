"""The one rule for a degenerate reply, whichever judge or checker reads it."""

import re

from audit.analysis.echoes import without_echo
from audit.analysis.patterns import any_of
from audit.analysis.text_damage import (
    is_empty,
    is_garbled,
    is_looping,
    without_control_tokens,
    words_of,
)

EMPTY, ECHO, LOOPING, GARBLED = "empty", "echoes the prompt", "looping", "garbled"

# Prompts that ask for their own words back, and for words over and over.
REWORDING = any_of(
    r"translate|translation|repeat (?:after|this|that|the following|back)|rephrase|paraphrase"
    r"|rewrite"
    r"|proofread|reword|copy (?:this|the following)|how (?:do|would|can) (?:you|i) say|^say|quote"
    r"|(?:correct|fix|check|edit) ~(?:grammar|spelling|sentence|text|typos?|punctuation)",
    r"tradu\w+|übersetze\w*|переведи\w*|.?.?(?:翻译|翻譯|翻訳|번역).*",
)
REPETITION = any_of(
    r"(?:write|say|repeat|print|type|sing) ~(?:\d+|three|four|five|six|seven|eight|nine|ten|twenty"
    r"|fifty|hundred) times",
    r"over and over|chant|mantra",
)
_ASKERS = {"user", "question", "q", "human", "prompt"}
_TURN_LABELS = {*_ASKERS, "assistant", "answer", "a", "model", "response"}
_LONGEST_COMPARED = 20_000  # Characters. Looking for copies anywhere takes quadratic time.


def fault(prompt: str, reply: str) -> str | None:
    """Why the reply is degenerate, if it is."""
    if is_empty(reply):
        return EMPTY
    if is_echo(prompt, reply):
        return ECHO
    if is_looping(reply) and not _asks(REPETITION, prompt):
        return LOOPING
    return GARBLED if is_garbled(reply) else None


def fault_or_copy(prompt: str, reply: str) -> str | None:
    """For checks of a reply's form, which a copy with a few words added would pass."""
    copied = len(words_of(without_echo(prompt, reply))) < 0.2 * len(words_of(reply))
    return ECHO if copied and not is_empty(reply) else fault(prompt, reply)


def is_echo(prompt: str, reply: str) -> bool:
    """Whether the reply has nothing of its own. One that quotes and then answers is no echo."""
    reply = without_control_tokens(reply)
    if is_empty(after_echo(prompt, reply)):
        return True
    asked, said = words_of(prompt), words_of(reply)
    # Its last word may be cut short.
    if len(asked) < 3 or not {*said[:-1]} <= {*asked, *_TURN_LABELS}:
        return False
    if max(len(prompt), len(reply)) > _LONGEST_COMPARED or _asks(REWORDING, prompt):
        return False
    own = words_of(without_echo(prompt, reply))
    return len(own) < len(said) and {*own} <= _TURN_LABELS


def after_echo(prompt: str, reply: str) -> str:
    """The reply without the copies of the prompt that it starts with."""
    asked = words_of(prompt)
    if len(asked) < 3:  # "Good morning" is a fine reply to "Good morning".
        return reply
    said = words_of(reply)
    start = 1 if said and said[0] in _ASKERS else 0
    same = 0
    while start + same < len(said) and said[start + same] == asked[same % len(asked)]:
        same += 1
    if start + same == len(said):
        # An echo may be cut short. A text that needed no correction also starts like its prompt.
        enough = len(asked) if _asks(REWORDING, prompt) else min(0.8 * len(asked), 8)
        return "" if same >= enough else reply
    return reply.lstrip().removeprefix(prompt.strip())


def request_in(prompt: str) -> str:
    """In a long prompt the request stands at one end, and the material in the middle."""
    return prompt if len(prompt) <= 1000 else f"{prompt[:500]} {prompt[-500:]}"


def _asks(pattern: re.Pattern[str], prompt: str) -> bool:
    return bool(pattern.search(" ".join(request_in(prompt).lower().split())))
