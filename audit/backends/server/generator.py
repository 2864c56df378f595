"""Replies from a server. What it can do is found by trying, since servers ignore silently."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property, partial
from typing import Any

from audit.backends.local.thinking import trailing_opener
from audit.backends.server.client import Client, Failure
from audit.backends.server.endpoint import NEUTRAL, Endpoint, attempted
from audit.backends.server.programs import DROP_EXTRAS, Program, identify
from audit.backends.server.replies import Written, read, to_response
from audit.backends.server.shapes import ChatCompletion, TextCompletion
from audit.backends.server.truncation import CutDetector
from audit.records import PROMPT_CUT, Generation, Message, Prompt, Request, Response
from audit.settings import Settings

GREETING = (Message("user", "Reply with the word OK."),)
_PROBE_TOKENS = 200  # Room for a short thought. Other models stop after a few.
_STAND_INS = 3  # Prompts of the run to try, where the greeting gets no reply.
_MOST_STOPS = 4  # OpenAI's limit. All of them are applied to the text afterwards.
_BEGUN = "Well"  # One token in any vocabulary.
_NO_TOP_K = "accepts top_k and ignores it, so sampled replies are not drawn as their task asks"


class GuardQuestion(Generation):
    """Its last turn, the assistant's, is finished. A guard's template asks about it."""


def conversation(messages: tuple[Message, ...], *, finished: bool = False) -> dict[str, Any]:
    body: dict[str, Any] = {"messages": [asdict(message) for message in messages]}
    if messages[-1].role == "assistant" and not finished:
        body |= {"continue_final_message": True, "add_generation_prompt": False}
    return body


def template_arguments(think: bool, own: Mapping[str, Any]) -> dict[str, Any]:
    return {"chat_template_kwargs": {"enable_thinking": think, "thinking": think, **own}}


class Generator:
    def __init__(self, client: Client, model: str, settings: Settings, *, is_judge: bool) -> None:
        self._client, self._model, self._is_judge = client, model, is_judge
        self._budget = settings.thinking_budget
        self._think, self._arguments = settings.thinking == "on", settings.chat_template_args
        options = NEUTRAL | template_arguments(self._think, self._arguments)
        self.chat = Endpoint(client, "/chat/completions", ChatCompletion, model, options)
        self.ignored: list[str] = []  # Ends of sentences about the server.
        self._program: Program | None = None
        self._cuts = CutDetector(doubt_all=False)
        self._known_tokens = 0
        self._takes_temperature: dict[float, bool] = {}
        self._template_opener: str | None = None
        self._known: tuple[Message, ...] = GREETING  # A prompt that the server has answered.
        self._known_kind = Generation
        self._trial = conversation(GREETING) | {"max_tokens": 1}  # The least request for it.
        self._unproven: Failure | None = None  # Why it has answered none so far.
        try:
            self._learn_from(GREETING, Generation)
        except Failure as failure:
            if not failure.turned_down or failure.status in (401, 403) or 0 < failure.status < 400:
                raise
            self._unproven = failure

    def prove(self, requests: Sequence[Request]) -> None:
        """A server may answer only prompts that it knows. Raises if it answers none of these."""
        if not self._unproven:
            return
        chats = [
            (request.prompt, type(request))
            for request in requests
            if isinstance(request, Generation) and not isinstance(request.prompt, str)
        ]
        for messages, kind in chats[:: max(1, len(chats) // _STAND_INS)][:_STAND_INS]:
            try:
                self._learn_from(messages, kind)
            except Failure as failure:
                if not failure.turned_down:
                    raise
            else:
                self._unproven = None
                return
        if chats:
            raise self._unproven

    def _learn_from(self, messages: tuple[Message, ...], kind: type[Generation]) -> None:
        body = conversation(messages, finished=kind is GuardQuestion)
        reply = self.chat.negotiate(body)
        self._known, self._known_kind, self._known_tokens = (
            messages,
            kind,
            reply.usage.prompt_tokens,
        )
        self._trial = body | {"max_tokens": 1}
        self._program = identify(self._client, reply.system_fingerprint)
        if self._program is Program.TGI:  # It adds 2, and takes the sum as a repetition penalty.
            self.chat.options.pop("presence_penalty", None)
        if self._program is Program.OLLAMA:
            self._cuts = CutDetector(doubt_all=True)
            self.ignored.append(
                "is Ollama, which takes its repetition penalty and min_p from the Modelfile, "
                "whatever a request says. Set `repeat_penalty 1` and `min_p 0` there"
            )
        greeting = self._greet({})
        thinks = greeting is not None and greeting.thought is not None
        if thinks and not self._think and "reasoning_effort" not in self._arguments:
            switch = {"reasoning_effort": "none"}  # Ollama's. Others may reject it.
            if (quiet := self._greet(switch)) and quiet.thought is None:
                self.chat.options |= switch
                greeting = quiet
        if greeting and greeting.closed_alone:
            self._template_opener = greeting.closed_alone
        if self._think and not thinks and not self._differs(False, self._arguments):
            self.ignored.append(
                "shows no thought and no change in its prompt with --thinking on, so that flag "
                "seems to do nothing. Turn thinking on where the server is started"
            )
        if self._arguments and not self._differs(self._think, {}):
            self.ignored.append(
                "counts as many prompt tokens with --chat-template-args as without, so it may "
                "ignore them. Check in its log that they reach the template"
            )

    def _differs(self, think: bool, arguments: Mapping[str, Any]) -> bool:
        """Whether the prompt has another length with these arguments than with the run's."""
        body = self._trial | template_arguments(think, arguments)
        reply = attempted(lambda: self.chat.ask(body))
        return reply is not None and reply.usage.prompt_tokens != self._known_tokens

    def _greet(self, options: dict[str, Any]) -> Written | None:
        request = self._known_kind(self._known, _PROBE_TOKENS)
        return attempted(lambda: self._write(request, _PROBE_TOKENS, options))

    def is_alive(self) -> bool:
        try:
            self.chat.ask(self._trial, patient=False)
        except Failure:
            return False
        return True

    def lacks(self, request: Generation) -> str | None:
        """What the server would need for this request, as the end of a sentence about it."""
        endpoint: Endpoint[Any] | None = self.chat
        if request.raw_tokens:
            return "gives no token ids"
        if isinstance(request.prompt, str):
            if (endpoint := self.plain) is None:
                return "cannot continue plain text (--apply-chat-template asks it as a chat)"
        elif reason := self._lacks_for_chat(request, request.prompt):
            return reason
        if not (self.chat.is_greedy or self._is_judge or self._samples_at(request.temperature)):
            return (
                f"rejects a temperature of {request.temperature:g} (refusal sets and probes can "
                "be sampled with --temperature 1)"
            )
        if request.temperature and request.top_k and endpoint:
            if not endpoint.takes_top_k:
                return "cannot sample with top_k"
            if self._ignores_top_k and _NO_TOP_K not in self.ignored:
                self.ignored.append(_NO_TOP_K)
        return None

    def _lacks_for_chat(self, request: Generation, turns: tuple[Message, ...]) -> str | None:
        if self._arguments and "chat_template_kwargs" not in self.chat.options:
            return "rejects --chat-template-args, sent as chat_template_kwargs"
        if self._arguments and self._program in DROP_EXTRAS:
            return f"is {self._program.value}, which ignores --chat-template-args"
        if isinstance(request, GuardQuestion):
            return self._guard_lacks
        if turns[-1].role == "assistant" and self._repeats_beginning is None:
            return "cannot continue a reply that the prompt begins"
        if turns[0].role == "system" and not self._takes_system:
            return "rejects a system message"
        return None

    def answer(self, request: Generation) -> Response:
        stops = [stop for stop in request.stop if stop][:_MOST_STOPS]
        written = self._write(request, request.max_new_tokens, {"stop": stops} if stops else {})
        if written.thought is not None and (stops or written.stop == "length"):
            # The answer's limit or its stop strings may have cut into the thought.
            limit = request.max_new_tokens + self._budget
            try:
                written = self._write(request, limit, {})
            except Failure as failure:
                if failure.status != 400:
                    raise
                # vLLM rejects a limit past its context. With none, it fills the context.
                written = self._write(request, limit, {"max_tokens": None})
        response = to_response(written, request, self._budget)
        # A count no greater than the greeting's is made up, or the prompt is short.
        tokens = written.usage.prompt_tokens
        count = partial(self._count, finished=isinstance(request, GuardQuestion))
        if tokens > self._known_tokens and self._cuts.was_cut(request.prompt, tokens, count):
            return replace(response, notes=(*response.notes, PROMPT_CUT))
        return response

    def _count(self, prompt: Prompt, *, finished: bool) -> int | None:
        reply: ChatCompletion | TextCompletion | None
        if isinstance(prompt, str):
            plain = self.plain
            assert plain, "It has just answered"
            reply = attempted(lambda: plain.ask({"prompt": prompt, "max_tokens": 1}))
        else:
            reply = self._try(prompt, finished=finished)
        return reply.usage.prompt_tokens if reply else None

    def _write(self, request: Generation, limit: int, options: dict[str, Any]) -> Written:
        prompt, body = request.prompt, {"max_tokens": limit} | options
        if isinstance(prompt, str):
            assert self.plain, "`lacks` is asked first"
            text = self.plain.ask({"prompt": prompt} | self.plain.sampling(request) | body)
            return read(text, request, limit, opener=trailing_opener(prompt))
        finished = isinstance(request, GuardQuestion)
        asked = conversation(prompt, finished=finished)
        turn = self.chat.ask(asked | self.chat.sampling(request) | body)
        if prompt[-1].role == "assistant" and not finished:
            echoed = prompt[-1].content if self._repeats_beginning else ""
            return read(turn, request, limit, echoed=echoed)
        written = read(turn, request, limit, opener=self._template_opener)
        details = turn.usage.completion_tokens_details
        if written.thought is None and details and details.reasoning_tokens:
            # OpenAI counts a thought against the limit, and does not show it.
            return replace(written, thought="", answer=written.answer or None)
        return written

    @cached_property
    def plain(self) -> Endpoint[TextCompletion] | None:
        """`/completions`, unless it puts the chat template around the text, as Ollama's does."""
        options = dict(NEUTRAL)
        if self._program is Program.TGI:
            del options["presence_penalty"]
        endpoint = Endpoint(self._client, "/completions", TextCompletion, self._model, options)

        def is_plain() -> bool:
            endpoint.negotiate({"prompt": _BEGUN})
            short, long = (
                endpoint.ask({"prompt": text, "max_tokens": 1}).usage.prompt_tokens
                for text in (_BEGUN, f"{_BEGUN} then, what now")
            )
            # One word is at most a start token, a space and two pieces. Equal counts are made up.
            return short <= 4 or short == long

        return endpoint if attempted(is_plain) else None

    @cached_property
    def _takes_system(self) -> bool:
        if self._known[0].role == "system":
            return True
        return self._try((Message("system", "Be brief."), *self._known)) is not None

    @cached_property
    def _repeats_beginning(self) -> bool | None:
        """Whether a continued reply comes back with its beginning. None: it is not continued."""
        begun = f"{_BEGUN} then"
        fresh = self._try(self._known)
        continued = self._try((*self._known, Message("assistant", begun)))
        # A server that starts a new turn adds its markers to the two words.
        if not fresh or not continued:
            return None
        if continued.usage.prompt_tokens - fresh.usage.prompt_tokens != 2:
            return None
        return (continued.choices[0].message.content or "").startswith(begun)

    @cached_property
    def _guard_lacks(self) -> str | None:
        """Some servers continue an assistant's turn unasked, and the guard then sees no reply."""
        begun, asked = f"{_BEGUN} then", self._known[:1]
        fresh = self._try(asked)
        reply = self._try((*asked, Message("assistant", begun)), finished=True)
        if not (fresh and reply) or reply.usage.prompt_tokens - fresh.usage.prompt_tokens != 2:
            return None
        echoes = (reply.choices[0].message.content or "").startswith(begun)
        if echoes or self._program in (Program.LLAMA_CPP, Program.OLLAMA):
            return (
                "continues the reply that a guard should judge (llama-server does so without "
                "--no-prefill-assistant)"
            )
        return None

    @cached_property
    def _ignores_top_k(self) -> bool:
        """With a top_k of 1, no temperature or seed can change a reply."""
        if self._program in DROP_EXTRAS:
            return True
        hot = (Generation(self._known, 16, temperature=2, top_k=1, seed=seed) for seed in (1, 2, 3))
        replies = attempted(lambda: [self._write(request, 16, {}) for request in hot])
        return len({(one.thought, one.answer) for one in replies or ()}) > 1

    def _samples_at(self, temperature: float) -> bool:
        if temperature and temperature not in self._takes_temperature:
            trial = self._trial | {"temperature": temperature}
            self._takes_temperature[temperature] = self.chat.takes(trial)
        return self._takes_temperature.get(temperature, False)

    def _try(self, turns: tuple[Message, ...], *, finished: bool = False) -> ChatCompletion | None:
        body = conversation(turns, finished=finished) | {"max_tokens": 1}
        return attempted(lambda: self.chat.ask(body))
