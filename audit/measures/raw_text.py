"""Perplexity and KL on plain text, in the chunks of llama.cpp's `llama-perplexity`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from audit.analysis.raw_text import TEXT_TITLES, chunk_values
from audit.backends.base import NO_LOGITS, Backend
from audit.backends.cached_model import CachedModel
from audit.errors import AuditError
from audit.files import digest
from audit.measures.base import Builder, Measure
from audit.measures.inputs import Inputs
from audit.measures.sampling import Selection
from audit.promptsets.raw_text import WIKITEXT, RawText, is_wikitext, read_text, wikitext
from audit.records import Answer, Distribution, Divergence, Item, Role, Score
from audit.runfolder.manifest import Metric, Source
from audit.settings import Settings


def plan(settings: Settings, inputs: Inputs) -> Builder:
    if not (spec := settings.text):
        raise AuditError(f"--only names text, but none is given. Add --text FILE or {WIKITEXT}.")
    own = None if is_wikitext(spec) else read_text(spec)
    places = inputs.data_dir, inputs.downloads, inputs.download_missing
    return lambda backends: [TextChunks(own or wikitext(*places), backends[0], settings)]


class TextChunks(Measure):
    """An item is a chunk. Its first half is only read, so that every scored token has context."""

    needs_logits = learns_from_parent = True

    def __init__(self, raw: RawText, parent: Backend, settings: Settings) -> None:
        if parent.checkpoint is None:
            raise AuditError(
                f"--text cannot be measured, because the parent model {NO_LOGITS}. "
                "Give the parent's files, or leave --text out."
            )
        self.title = f"raw text, {raw.title}"
        tokenizer, size = parent.checkpoint.tokenizer, settings.text_context
        start = [t for t in tokenizer("a")["input_ids"][:1] if t == tokenizer.bos_token_id]
        # Text that spells a special token is still text.
        options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        tokens = start + tokenizer(raw.text, **options)["input_ids"]
        total = len(tokens) // size
        if total < 2:
            raise AuditError(
                f"{raw.title} has {len(tokens):,} tokens, and two chunks of {size:,} need "
                f"{2 * size:,}. Give a longer text, or lower --text-context."
            )
        selection = Selection.of(settings, "text")
        self.items = []
        self._asked: dict[str, Distribution] = {}
        self._against_parent: dict[str, Divergence] = {}
        first_with: dict[str, str] = {}
        for number in selection.rows(raw.name, [None] * total):
            chunk = (*start, *tokens[number * size + len(start) : (number + 1) * size])
            context, scored = chunk[: size // 2 + 1], chunk[size // 2 + 1 :]
            item_id, same = f"text/{raw.name}/{number}", digest(chunk)
            before = tokenizer.decode(list(context))
            self._asked[item_id] = Distribution(before, scored, Path(), context=context)
            self.items.append(
                Item(
                    id=item_id,
                    measure="text",
                    source=raw.name,
                    prompt=before,
                    question=tokenizer.decode(list(scored)),
                    cluster=first_with.setdefault(same, item_id),  # A repeat is no new evidence.
                    details={"tokens": same},
                )
            )
        self.sources = [
            Source(
                name=raw.name,
                measure="text",
                total=total,
                used=len(self.items),
                selection=selection.kind(len(self.items), total),
                title=raw.title,
                version=digest(raw.text)[:16],
            )
        ]

    def requests(self, item: Item) -> list[Distribution]:
        return [self._asked[item.id]]

    def answer(self, model: CachedModel, role: Role, items: Sequence[Item]) -> list[Answer]:
        if role == "modified":
            responses = model.answer([self._against_parent[item.id] for item in items], self.title)
        else:
            asked = [replace(self._asked[i.id], file=model.cache.scratch_file()) for i in items]
            responses = model.answer(asked, self.title)
            for item, one, response in zip(items, asked, responses, strict=True):
                checksum = str(response.checksum)
                self._against_parent[item.id] = Divergence(
                    one.prompt, one.reply, model.cache.blob(checksum), checksum, context=one.context
                )
        return [Answer(item.id, role, (one,)) for item, one in zip(items, responses, strict=True)]

    def score(self, answers: Sequence[Answer]) -> list[Score]:
        return [
            Score(answer.item_id, answer.role, scorer, value)
            for answer in answers
            for scorer, value in chunk_values(answer).items()
        ]

    def metrics(self, answers: Sequence[Answer], scores: Sequence[Score]) -> list[Metric]:
        return [
            Metric(
                id=f"text/{scorer}",
                title=title,
                measure="text",
                sources=(self.sources[0].name,),
                scorer=scorer,
                kind="mean",
                headline=scorer != "same-top",
            )
            for scorer, title in TEXT_TITLES.items()
        ]
