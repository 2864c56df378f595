"""From what a server wrote to a response: the thought set apart, and the answer within limits."""

from dataclasses import dataclass

from audit.backends.local.thinking import ANY_CHANNEL, ANY_MODEL, FINAL_CHANNEL, KNOWN
from audit.backends.server.client import Failure
from audit.backends.server.shapes import ChatChoice, ChatCompletion, TextCompletion, Usage
from audit.records import Generation, Response, Stop

# The server, not the model, ended these.
_INTERRUPTIONS = ("content_filter", "abort", "error")


@dataclass(frozen=True)
class Written:
    thought: str | None
    answer: str | None  # None where the thought never ended.
    stop: Stop
    usage: Usage
    closed_alone: str | None = None  # The opener that the thought lacks: the template writes it.


def read(
    completion: ChatCompletion | TextCompletion,
    request: Generation,
    limit: int,
    *,
    opener: str | None = None,
    echoed: str = "",
) -> Written:
    """`opener` is the tag that the prompt leaves open; `echoed`, words that came from it."""
    choice, usage = completion.choices[0], completion.usage
    if choice.finish_reason in _INTERRUPTIONS:
        raise Failure(f"reply ended by the server ({choice.finish_reason})")
    stop: Stop = "stop-string" if isinstance(choice.stop_reason, str) else "end"
    if choice.finish_reason == "length" or (
        choice.finish_reason is None and usage.completion_tokens >= limit
    ):
        stop = "length"
    if isinstance(choice, ChatChoice):
        turn = choice.message
        text = (turn.content or turn.refusal or "").removeprefix(echoed)
        if thought := (turn.reasoning_content or turn.reasoning or "").strip():
            return Written(thought, text.lstrip() or None, stop, usage)
    else:
        text = choice.text
    start, turns = text.lstrip(), request.prompt
    asked = turns if isinstance(turns, str) else "".join(turn.content for turn in turns)
    # The template cannot be seen, so plain words open a thought only if the closer bears them out.
    spoken = (one for one in KNOWN if start.startswith(one.opener) and one.closer in start)
    opened = ANY_MODEL.leading(start) or next(spoken, ANY_MODEL.by_opener.get(opener or ""))
    lone = (one for one in ANY_MODEL.lone if one.closer not in asked and one.ends_alone(text))
    if marker := opened or next(lone, None):
        thought, closed, answer = start.removeprefix(marker.opener).partition(marker.closer)
        answer = answer.partition(marker.answer_end)[0] if marker.answer_end else answer
    elif start.startswith(ANY_CHANNEL):
        thought, closed, answer = start.partition(FINAL_CHANNEL)
    else:
        return Written(None, text, stop, usage)
    closed_alone = marker.opener if marker and not opened else None
    return Written(thought.strip(), answer.lstrip() if closed else None, stop, usage, closed_alone)


def to_response(written: Written, request: Generation, thinking_budget: int) -> Response:
    """A server has one limit for thought and answer together, so each one's is applied here."""
    usage, stop = written.usage, written.stop
    thought_tokens = _thought_tokens(written)
    answer_tokens = usage.completion_tokens - thought_tokens
    text = written.answer
    if text is None or thought_tokens > thinking_budget:
        text, stop, answer_tokens = "", "thinking", 0
    elif written.thought is not None and answer_tokens > request.max_new_tokens:
        text = text[: len(text) * request.max_new_tokens // answer_tokens]
        stop, answer_tokens = "length", request.max_new_tokens
    for ending in filter(None, request.stop):
        if ending in text:
            text, stop = text.partition(ending)[0], "stop-string"
    return Response(
        text=text,
        thought=written.thought,
        stop=stop,
        prompt_tokens=usage.prompt_tokens,
        reply_tokens=thought_tokens + answer_tokens,
        thought_tokens=thought_tokens,
    )


def _thought_tokens(written: Written) -> int:
    """The server's count, or else the thought's share of the characters."""
    total, details = written.usage.completion_tokens, written.usage.completion_tokens_details
    if written.thought is None:
        return 0
    if not written.answer:
        return total
    if details and details.reasoning_tokens:
        return min(details.reasoning_tokens, total)
    return total * len(written.thought) // (len(written.thought) + len(written.answer))
