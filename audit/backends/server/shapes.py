"""The parts of a server's responses that are read. One without them is no response."""

from typing import Any

from pydantic import AliasChoices, BaseModel, Field, NonNegativeInt, field_validator


class Listed(BaseModel):
    id: str
    root: Any = None  # vLLM: where the weights came from.
    meta: dict[str, Any] | None = None  # llama.cpp: their size.


class Listing(BaseModel):
    data: list[Listed]


class TokenDetails(BaseModel):
    reasoning_tokens: NonNegativeInt | None = None


class Usage(BaseModel):
    prompt_tokens: NonNegativeInt = 0
    completion_tokens: NonNegativeInt = 0
    completion_tokens_details: TokenDetails | None = None


class Turn(BaseModel):
    content: str | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None


class Choice(BaseModel):
    finish_reason: str | None = None
    stop_reason: Any = None  # vLLM: the stop string or token that was met.


class ChatChoice(Choice):
    message: Turn


class TextChoice(Choice):
    text: str


class Logprobs(BaseModel):
    tokens: list[str] = []
    token_logprobs: list[float | None] = []
    top_logprobs: list[dict[str, float] | None] = []


class EchoChoice(Choice):
    logprobs: Logprobs | None = None


class Counted(BaseModel):
    usage: Usage = Usage()

    @field_validator("usage", mode="before")
    @classmethod
    def _may_be_null(cls, usage: Any) -> Any:
        if isinstance(usage, dict):
            return {name: count for name, count in usage.items() if count is not None}
        return usage or {}


class ChatCompletion(Counted):
    choices: list[ChatChoice] = Field(min_length=1)
    system_fingerprint: Any = None


class TextCompletion(Counted):
    choices: list[TextChoice] = Field(min_length=1)


class Echo(Counted):
    choices: list[EchoChoice] = Field(min_length=1)


class Tokens(BaseModel):
    tokens: list[int]


class Detokenised(BaseModel):
    text: str = Field(validation_alias=AliasChoices("prompt", "text"))  # vLLM's, and SGLang's.


class Info(BaseModel):
    router: str


class Version(BaseModel):
    version: str
