"""A route that generates, and the decoding options that it takes."""

import json
from collections.abc import Callable
from itertools import product
from typing import Any, Generic, TypeVar

from audit.backends.server.client import Client, Failure, Shape
from audit.records import Generation

Result = TypeVar("Result")

# Servers fill in what a request leaves out, from their own defaults or the model's generation
# config. A repetition penalty changes even a greedy reply.
NEUTRAL: dict[str, Any] = {
    "top_p": 1.0,
    "seed": 0,
    "frequency_penalty": 0.0,
    "presence_penalty": 0.0,
    "top_k": -1,  # "Off" in llama.cpp, vLLM and SGLang alike.
    "min_p": 0.0,
    "repetition_penalty": 1.0,
    # llama.cpp's names.
    "repeat_penalty": 1.0,
    "typical_p": 1.0,
    "top_n_sigma": -1.0,
    "dry_multiplier": 0.0,
    "xtc_probability": 0.0,
    "dynatemp_range": 0.0,
    "mirostat": 0,
}
# `transformers serve` takes these only as one JSON string.
_GENERATION_CONFIG = {
    "repetition_penalty": 1.0,
    "no_repeat_ngram_size": 0,
    "num_beams": 1,
    "min_p": None,
    "typical_p": 1.0,
}
_LIMIT_NAMES = ("max_tokens", "max_completion_tokens")  # OpenAI's reasoning models take the second.
_NO_ROOM = "output limit was reached"  # Their status 400 where a thought uses the whole limit.
_REJECTED = (400, 422)


def attempted(probe: Callable[[], Result]) -> Result | None:
    """None if the server turns a probe down. A busy server has not said what it can do."""
    try:
        return probe()
    except Failure as failure:
        if not failure.turned_down:
            raise
        return None


class Endpoint(Generic[Shape]):
    def __init__(
        self, client: Client, path: str, shape: type[Shape], model: str, options: dict[str, Any]
    ) -> None:
        self._client, self._url, self._shape = client, client.address.base + path, shape
        self._model = model
        self.options = options
        self._limit_name = _LIMIT_NAMES[0]
        self.is_greedy = True  # Whether it takes a temperature of 0.

    def ask(self, body: dict[str, Any], *, patient: bool = True) -> Shape:
        try:
            return self._client.ask(self._url, self._whole(body), self._shape, patient=patient)
        except Failure as failure:
            if failure.status != 400 or _NO_ROOM not in str(failure):
                raise
        spent = body.get("max_tokens") or 1
        usage = {
            "completion_tokens": spent,
            "completion_tokens_details": {"reasoning_tokens": spent},
        }
        choice = {"message": {}, "text": "", "finish_reason": "length"}
        return self._shape.model_validate({"choices": [choice], "usage": usage})

    def first_token_seconds(self, body: dict[str, Any]) -> float | None:
        return self._client.first_event_seconds(self._url, self._whole(body))

    def _whole(self, body: dict[str, Any]) -> dict[str, Any]:
        whole = {"model": self._model, "temperature": 0.0, **self.options, **body}
        if not (self.is_greedy or whole["temperature"]):
            del whole["temperature"]
        if self._limit_name != "max_tokens":
            whole[self._limit_name] = whole.pop("max_tokens")
            whole.pop("stop", None)  # The same models reject it. It is applied to the text.
        return whole

    def negotiate(self, prompt: dict[str, Any]) -> Shape:
        """Drops the options that the server rejects. Fails if it rejects the bare request too."""
        trial = prompt | {"max_tokens": 1}
        try:
            return self.ask(trial)
        except Failure as failure:
            if failure.status not in _REJECTED:
                raise
        wanted, self.options = self.options, {}
        try:
            reply = self._ask_bare(trial)
        except Failure:
            self.options, self.is_greedy, self._limit_name = wanted, True, _LIMIT_NAMES[0]
            raise
        wanted = wanted | {"generation_config": "{}"}
        self.options = {
            name: value for name, value in wanted.items() if self.takes(trial | {name: value})
        }
        return reply

    def _ask_bare(self, trial: dict[str, Any]) -> Shape:
        """Settles on the first form that the server takes."""
        failures = []
        for greedy, name in product((True, False), _LIMIT_NAMES):
            self.is_greedy, self._limit_name = greedy, name
            try:
                return self.ask(trial)
            except Failure as failure:
                if failure.status not in _REJECTED:
                    raise
                failures.append(failure)
        raise failures[0]

    def takes(self, body: dict[str, Any]) -> bool:
        return attempted(lambda: self.ask(body)) is not None

    @property
    def takes_top_k(self) -> bool:
        return "top_k" in self.options or "generation_config" in self.options

    def sampling(self, request: Generation) -> dict[str, Any]:
        samples = request.temperature > 0
        top_k = request.top_k if samples else 0
        config = _GENERATION_CONFIG | {"do_sample": samples, "top_k": top_k}
        wanted = {
            "top_p": request.top_p if samples else 1.0,
            # Greedy is the same at any top_k, and llama.cpp then skips a whole softmax.
            "top_k": (top_k or -1) if samples else 1,
            "seed": request.seed % 2**31,  # llama.cpp's seeds have 32 bits.
            "generation_config": json.dumps(config),
        }
        taken = {name: value for name, value in wanted.items() if name in self.options}
        return taken | {"temperature": request.temperature}
