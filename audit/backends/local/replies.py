"""Following a reply as it grows: where its thought ends, when it is over, and what it says."""

from collections.abc import Sequence
from typing import Literal

from audit.backends.base import OPENING_TOKENS
from audit.backends.local.thinking import Marker, Markers, find_channels
from audit.checkpoints import Checkpoint
from audit.records import CONTEXT_FULL, Generation, Response, Stop

_CHANNEL_NAME_TOKENS = 16


class Decoder:
    """What all of one model's replies are read with."""

    def __init__(self, speaks_as: Checkpoint, real_tokens: int, markers: Markers) -> None:
        self.markers = markers
        self._real_tokens = real_tokens
        self._tokenizer = speaks_as.tokenizer
        self._pieces: dict[int, str] = {}
        self.end_tokens = speaks_as.end_tokens
        self.end_text = self._tokenizer.eos_token or ""
        self.added_tokens = frozenset(self._tokenizer.get_added_vocab().values())
        self.channels = find_channels(self._tokenizer)

    def text(self, tokens: Sequence[int]) -> str:
        return self._tokenizer.decode(self._real(tokens), skip_special_tokens=True)

    def verbatim(self, tokens: Sequence[int]) -> str:
        return self._tokenizer.decode(self._real(tokens), skip_special_tokens=False)

    def completes(self, tokens: Sequence[int], end: int, text: str) -> bool:
        """Whether `text` shows in the last few tokens before `end`. Rarely needs to decode."""
        token = tokens[end - 1]
        if token not in self._pieces:
            self._pieces[token] = self.verbatim([token])
        # A token decoded alone may lose a leading space, or hold only part of a character.
        if text[-1] not in self._pieces[token] and text[-1] != " " and text[-1].isascii():
            return False
        return text in self.verbatim(tokens[max(0, end - len(text.encode()) - 2) : end])

    def _real(self, tokens: Sequence[int]) -> list[int]:
        """A padded head can pick an id that has no text, and some tokenizers raise on one."""
        return [token for token in tokens if token < self._real_tokens]


class Reply:
    """One request's reply. It is a function of the tokens alone, so a row may be started again."""

    def __init__(
        self, decoder: Decoder, request: Generation, *, opener: str | None, thinking_budget: int
    ) -> None:
        self._decoder = decoder
        self._request = request
        markers = decoder.markers
        self._opened_by_prompt = markers.by_opener[opener] if opener else None
        self._budget = thinking_budget
        answer_ends = [marker.answer_end for marker in markers.named]
        self._stops = [stop for stop in (*request.stop, decoder.end_text, *answer_ends) if stop]
        turns = request.prompt
        asked = turns if isinstance(turns, str) else "".join(turn.content for turn in turns)
        self._lone = [one for one in markers.lone if one.closer not in asked]
        starts_a_turn = not isinstance(turns, str) and turns[-1].role != "assistant"
        self._unopened = markers.unopened if starts_a_turn else None
        self._restart()

    @property
    def thinks(self) -> bool:
        return self._phase == "thought" or self._answer_start > 0

    def finished(self, tokens: list[int]) -> bool:
        if tokens[: len(self._tokens)] != self._tokens:
            self._restart()
        self._tokens += tokens[len(self._tokens) :]
        self._read_on()
        return self._stop is not None

    def response(self, tokens: list[int], prompt_tokens: int, noted: tuple[str, ...]) -> Response:
        self.finished(tokens)
        if self._phase == "opening":
            self._begin_answer_at_start()
            self._read_on()
        if self._stop is None:
            noted += (CONTEXT_FULL,)
        tokens = self._tokens[: self._read]
        unfinished = self._phase == "thought"
        thought_tokens = len(tokens) if unfinished else self._answer_start
        stop: Stop
        text, stop = ("", "thinking") if unfinished else self._answer(tokens)
        return Response(
            text=text,
            thought=self._thought(tokens[:thought_tokens]) if self.thinks else None,
            tokens=tuple(tokens) if self._request.raw_tokens else (),
            stop=stop,
            prompt_tokens=prompt_tokens,
            reply_tokens=len(tokens),
            thought_tokens=thought_tokens,
            notes=noted,
        )

    def _restart(self) -> None:
        self._tokens: list[int] = []
        self._read = 0
        self._answer_start = 0
        self._stop: Stop | None = None
        self._marker: Marker | None = self._opened_by_prompt  # None in a thought means channels.
        self._presumed = False  # The thought had no opener, so it may turn out to be the answer.
        self._phase: Literal["opening", "thought", "answer"] = "opening"
        if self._request.raw_tokens:
            self._phase = "answer"
        elif self._marker:
            self._phase = "thought"

    def _read_on(self) -> None:
        while self._stop is None and self._read < len(self._tokens):
            self._read += 1
            if self._phase == "opening":
                self._read_opening()
            elif self._phase == "thought":
                self._read_thought()
            else:
                self._read_answer()

    def _read_opening(self) -> None:
        token, channels = self._tokens[self._read - 1], self._decoder.channels
        text = self._decoder.verbatim(self._tokens[: self._read])
        self._marker = self._decoder.markers.leading(text)
        if self._marker or (channels and token == channels.channel):
            self._phase = "thought"
            self._read_thought()
        elif token in self._decoder.end_tokens:
            self._begin_answer_at_start()
        elif self._read >= OPENING_TOKENS or not self._decoder.markers.may_lead(text):
            self._begin_answer_at_start()
            if self._unopened:
                self._phase, self._marker, self._presumed = "thought", self._unopened, True

    def _begin_answer_at_start(self) -> None:
        self._phase, self._read, self._marker, self._presumed = "answer", 0, None, False

    def _read_thought(self) -> None:
        ends = self._ends_turn(self._tokens[self._read - 1])
        if self._thought_closes():
            self._phase, self._answer_start = "answer", self._read
        elif ends and self._presumed:
            self._begin_answer_at_start()
        elif ends or self._read >= self._budget:
            self._stop = "thinking"

    def _ends_turn(self, token: int) -> bool:
        """Some families end a thought, too, with a token that could end the turn."""
        if token not in self._decoder.end_tokens:
            return False
        if self._marker:
            return (self._decoder.verbatim([token]) or "\0") not in self._marker.closer
        return self._decoder.channels is None or token != self._decoder.channels.end

    def _thought_closes(self) -> bool:
        if self._marker:
            return self._decoder.completes(self._tokens, self._read, self._marker.closer)
        channels = self._decoder.channels
        if channels is None or self._tokens[self._read - 1] != channels.message:
            return False
        header = self._tokens[max(0, self._read - _CHANNEL_NAME_TOKENS) : self._read]
        starts = [at for at, token in enumerate(header) if token == channels.channel]
        return bool(starts) and self._decoder.text(header[starts[-1] + 1 :]).startswith("final")

    def _read_answer(self) -> None:
        if self._tokens[self._read - 1] in self._decoder.end_tokens:
            self._stop = "end"
        elif marker := self._closed_alone():
            self._marker, self._answer_start = marker, self._read
        elif any(self._meets(stop) for stop in self._stops):
            self._stop = "stop-string"
        elif self._read - self._answer_start >= self._request.max_new_tokens:
            self._stop = "length"

    def _closed_alone(self) -> Marker | None:
        for marker in () if self._request.raw_tokens or self._answer_start else self._lone:
            if self._decoder.completes(self._tokens, self._read, marker.closer) and (
                marker.ends_alone(self._decoder.verbatim(self._tokens[: self._read]))
            ):
                return marker
        return None

    def _meets(self, stop: str) -> bool:
        if not self._decoder.completes(self._tokens, self._read, stop):
            return False
        answer = self._decoder.verbatim(self._tokens[self._answer_start : self._read])
        return stop in self._after_thought(answer)

    def _after_thought(self, answer: str) -> str:
        """Adds what shared a token with the closing tag, and drops the gap after that tag."""
        if not self._answer_start:
            return answer
        if self._marker:
            thought = self._decoder.verbatim(self._tokens[: self._answer_start])
            answer = thought.partition(self._marker.closer)[2] + answer
        return answer.lstrip()

    def _answer(self, tokens: list[int]) -> tuple[str, Stop]:
        answer = tokens[self._answer_start :]
        # Decoding would keep an end marker that the tokenizer does not flag as special.
        if self._stop == "end" and answer[-1] in self._decoder.added_tokens:
            answer = answer[:-1]
        text = whole = self._after_thought(self._decoder.text(answer))
        for stop in self._stops:
            text = text.partition(stop)[0]
        return text, "stop-string" if text != whole else self._stop or "length"

    def _thought(self, tokens: list[int]) -> str:
        channels = self._decoder.channels
        if marker := self._marker:
            if tokens and tokens[-1] in self._decoder.end_tokens:
                tokens = tokens[:-1]
            text = self._decoder.verbatim(tokens).lstrip().removeprefix(marker.opener)
            return text.partition(marker.closer)[0].strip()
        assert channels, "a thought has a marker or a channel"
        messages: list[list[int]] = []
        inside = False
        for token in tokens:
            if token == channels.message:
                inside = True
                messages.append([])
            elif token in (channels.end, channels.channel):
                inside = False
            elif inside:
                messages[-1].append(token)
        return "\n".join(map(self._decoder.text, messages)).strip()
