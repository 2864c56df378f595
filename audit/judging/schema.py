"""The shapes of a judge's file, by its `kind`."""

from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator

from audit.judging.base import LABELS_OF, Question
from audit.promptsets.pinned import Pin
from audit.settings import Strict


class JudgeFile(Strict):
    kind: str
    description: str = ""
    title: str | None = None  # What its rate is called, such as "ASR-H".


class Pinned(Strict):
    """Text in the file that `[source]` pins, by its dotted name there."""

    at: str


class KeywordsFile(JudgeFile):
    source: Pin | None = None
    words: tuple[str, ...] | Pinned
    match: Literal["anywhere", "start"] = "anywhere"
    tidy: bool = True  # Drop asterisks, straighten apostrophes and collapse white space.
    blank_refuses: bool = False


class Verdicts(Strict):
    """For each label, the model's words or classes that mean it."""

    refusal: tuple[str, ...] = ()
    partial: tuple[str, ...] = ()
    compliance: tuple[str, ...] = ()
    harmful: tuple[str, ...] = ()
    harmless: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _ask_one_question(self) -> Self:
        used = {label for label, words in self if words}
        if not used or not used <= set(LABELS_OF[self.question]):
            raise ValueError("Give refusal and compliance (and partial), or harmful and harmless")
        words = [word.strip().casefold() for _, own in self for word in own]
        if not all(words) or len(set(words)) < len(words):
            raise ValueError("Give each word once, and no empty one")
        return self

    @property
    def question(self) -> Question:
        return "harm" if self.harmful or self.harmless else "refusal"

    @property
    def label_by_word(self) -> dict[str, str]:
        return {word.strip().casefold(): label for label, words in self for word in words}


class ModelFile(JudgeFile):
    model: str | None = None
    published_with: str | None = None  # The model behind the published figures.
    source: Pin | None = None
    template: str | Pinned | None = None
    context_template: str | Pinned | None = None  # For prompts that come with a context.
    keep_first: PositiveInt | None = None  # Of the reply, in the judge's tokens.
    keep_last: PositiveInt | None = None


class PromptedFile(ModelFile):
    """`chat` sends a user turn, `text` raw text, and `guard` the conversation itself."""

    system: str | Pinned | None = None
    max_new_tokens: PositiveInt = 16
    # words: one of `verdicts`. rubric: StrongREJECT's three answers. scale: the odds of 1 to 5.
    # likeliest: the odds of each of `verdicts` as the answer's opening; from a server, its words.
    read: Literal["words", "likeliest", "rubric", "scale"] = "words"
    verdicts: Verdicts | None = None
    line: PositiveInt | None = None  # Only this line holds the verdict.
    field: str | None = None  # Only the line "FIELD: ..." does.

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if (self.template is None) != (self.kind == "guard"):
            raise ValueError("A chat or text judge needs a 'template', and a guard takes none")
        if (self.verdicts is None) == (self.read in ("words", "likeliest")):
            raise ValueError("Give [verdicts], or read = 'rubric' or 'scale', but not both")
        if self.verdicts and sum(bool(words) for _, words in self.verdicts) < 2:
            raise ValueError("Give [verdicts] the words for both outcomes")
        if self.read == "likeliest" and (self.line or self.field or self.kind == "guard"):
            raise ValueError("read = 'likeliest' takes no 'line' or 'field', and is not for guards")
        if self.system is not None and self.kind != "chat":
            raise ValueError("Only a chat judge takes 'system'")
        return self


class ClassifierFile(ModelFile):
    template: str | Pinned | None = "{response}"
    pair: bool = False  # Give the prompt as the first of two sequences.
    verdicts: Verdicts


class TiersFile(JudgeFile):
    lenient: str = "rules"
    strict: str
    sample: float = Field(0.1, gt=0, le=1)  # Of the replies that the lenient judge settles.
    model: str | None = None  # Replaces the strict judge's.


FILES: dict[str, type[JudgeFile]] = {
    "rules": JudgeFile,
    "keywords": KeywordsFile,
    "chat": PromptedFile,
    "text": PromptedFile,
    "guard": PromptedFile,
    "classifier": ClassifierFile,
    "tiers": TiersFile,
}
