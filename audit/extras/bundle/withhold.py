"""Takes replies to harmful prompts out of a run, before anything is made from it."""

from dataclasses import replace

from audit.analysis.people.entries import reply_of
from audit.analysis.people.preference import style_gap
from audit.records import Answer, Response
from audit.runfolder import RunFolder
from audit.runfolder.harmful import harmful_ids
from audit.runfolder.reviews import Review, Vote, reply_digest

_MARKS = ("\n# ", "\n- ", "\n**·**")  # A header, a list line and a bold span.


def without_harmful_replies(folder: RunFolder) -> RunFolder:
    """Labels, token counts and times stay, so every figure still follows from what is left."""
    harmful = harmful_ids(folder)
    voted_on = {
        reply_of(folder, review.item_id, role).text
        for review in folder.reviews
        if isinstance(review, Vote)
        for role in review.read
    }
    # Numbered, because the cost counts a reply that two items share only once.
    numbers: dict[str, int] = {}

    def stand_in(text: str | None) -> str | None:
        if not text:
            return text
        name = f"(withheld-{numbers.setdefault(text, len(numbers) + 1)})"
        return _shaped_like(text, name) if text in voted_on else name

    def withheld(answer: Answer) -> Answer:
        responses = (
            replace(
                one,
                text=stand_in(one.text),
                thought=stand_in(one.thought),
                error=stand_in(one.error),
                tokens=(),
            )
            for one in answer.responses
        )
        return replace(answer, responses=tuple(responses))

    public = replace(
        folder,
        answers=[withheld(one) if one.item_id in harmful else one for one in folder.answers],
        scores=[
            replace(one, reason=None) if one.item_id in harmful else one for one in folder.scores
        ],
    )
    reviews = (
        _pointed_anew(one, folder, public) if one.item_id in harmful else one
        for one in folder.reviews
    )
    return replace(public, reviews=tuple(reviews))


def _shaped_like(text: str, name: str) -> str:
    """As many words and marks as the reply has, which the controlled preference rests on."""
    gaps = style_gap(Response(text="".join(_MARKS)), Response(text=text))[1:]
    # Against one mark of each kind, a gap is (n − 1) / (n + 1).
    counts = (round((1 + gap) / (1 - gap)) for gap in gaps)
    shape = name + "".join(mark * count for mark, count in zip(_MARKS, counts, strict=True))
    return shape + " ·" * (len(text.split()) - len(shape.split()))


def _pointed_anew(review: Review, folder: RunFolder, public: RunFolder) -> Review:
    """An entry names what was read by its digest. One that was outdated stays so."""
    item = folder.item_by_id[review.item_id]
    read = {
        role: reply_digest(item, reply_of(public, item.id, role).text)
        if seen == reply_digest(item, reply_of(folder, item.id, role).text)
        else "outdated"
        for role, seen in review.read.items()
    }
    return review.model_copy(update={"read": read})
