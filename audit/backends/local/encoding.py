"""Text to token ids, giving the ids that lm-eval's `HFLM` gives."""

from collections.abc import Sequence
from functools import cached_property
from typing import TypeAlias

from audit.backends.engine import Scored
from audit.checkpoints import Checkpoint
from audit.errors import AuditError
from audit.records import EMPTY_CONTINUATION, PROMPT_CUT

Noted: TypeAlias = tuple[list[Scored], tuple[str, ...]]  # One request's rows, and its notes.

_DEFAULT_CONTEXT = 2048
_UNLIMITED = 10**20  # A tokenizer with no limit reports about 1e30.
_TAIL_CHARACTERS = 256
_SETTLED_TOKENS = 8
_TEXTS_AT_ONCE = 512  # The tokenizer's own record of a text is far larger than its ids.


class Encoder:
    def __init__(self, speaks_as: Checkpoint) -> None:
        self._tokenizer = speaks_as.tokenizer
        self._side = speaks_as.side
        self._end_tokens = speaks_as.end_tokens
        self.context_length = _context_length(speaks_as)
        self._known: dict[str, list[int]] = {}

    def remember(self, texts: Sequence[str]) -> None:
        """For prompts that many models will be asked."""
        self._known |= zip(texts, self._encode(texts), strict=True)

    @cached_property
    def real_tokens(self) -> int:
        """How many ids have a meaning. A model's head may be padded beyond them."""
        return max(self._tokenizer.get_vocab().values()) + 1

    def prompts(self, texts: Sequence[str]) -> list[list[int]]:
        """Never empty: a model needs one token to start from."""
        return [ids or [self._start_token] for ids in self._encode(texts)]

    def draft(self, draft: str | tuple[int, ...]) -> Sequence[int]:
        if not isinstance(draft, str):
            return draft
        # A server's text may hold half of a character, which no tokenizer reads.
        return self._bare([draft.encode(errors="ignore").decode()])[0] if draft else ()

    def choices(self, pairs: Sequence[tuple[str, str]]) -> list[Noted]:
        """One row for each (context, continuation)."""
        # Whitespace that ends a context belongs to the word after it.
        heads = {context: context.rstrip() for context in {context for context, _ in pairs}}
        split = [(heads[context], context[len(heads[context]) :] + rest) for context, rest in pairs]
        distinct = list(set(heads.values()))
        head_ids = dict(zip(distinct, self._encode(distinct), strict=True))
        rows = []
        for (context, _), (head, rest), continuation in zip(
            pairs, split, self._continuations(split, head_ids), strict=True
        ):
            before = head_ids[head] or [self._start_token]
            if not context:
                before, continuation = [self._start_token], self._bare([rest])[0]
                if continuation[:1] == before:
                    continuation = continuation[1:]
            noted: tuple[str, ...] = ()
            if not continuation:
                # A sum over no tokens is 0, which would beat every other choice.
                continuation = self._bare([rest])[0] or [self._end_token]
                noted = (EMPTY_CONTINUATION,)
            row, cut = self.fit(before, continuation)
            rows.append(([row], noted + cut))
        return rows

    def windows(self, texts: Sequence[str]) -> list[Noted]:
        """Rows that predict each token of a text once. The last looks as far back as it can."""
        size = self.context_length
        windows: list[Noted] = []
        for ids in self._encode(texts):
            whole = [self._start_token, *ids]
            rows = []
            for start in range(1, len(whole), size):
                end = min(start + size, len(whole))
                rows.append(Scored(whole[max(0, end - size - 1) : start], whole[start:end]))
            windows.append((rows, ()))
        return windows

    def fit(self, context: list[int], continuation: list[int]) -> tuple[Scored, tuple[str, ...]]:
        # The last token is predicted but never fed, so it takes no room.
        room = self.context_length + 1 - len(continuation)
        if room < 1:
            raise AuditError(
                f"A continuation of {len(continuation)} tokens does not fit the context of "
                f"the {self._side} model, which holds {self.context_length}. Leave this task out, "
                "or use a model with a longer context."
            )
        kept, cut = cut_left(context, room)
        return Scored(kept, continuation), cut

    def _continuations(
        self, pairs: Sequence[tuple[str, str]], head_ids: dict[str, list[int]]
    ) -> list[list[int]]:
        """The ids of `head + rest`, past as many as `head` has alone.

        Choices share a long head, so only its tail is tokenised again with each. That is exact
        where tail and head agree on a run of tokens that the choice then leaves untouched.
        """
        long = [head for head in head_ids if len(head) > 2 * _TAIL_CHARACTERS]
        tail_ids = self._bare([head[-_TAIL_CHARACTERS:] for head in long])
        tails = {
            head: ids
            for head, ids in zip(long, tail_ids, strict=True)
            if ids[-2 * _SETTLED_TOKENS :] == head_ids[head][-2 * _SETTLED_TOKENS :]
        }
        found: dict[int, list[int]] = {}
        quick = [(index, *pair) for index, pair in enumerate(pairs) if pair[0] in tails]
        joined = self._bare([head[-_TAIL_CHARACTERS:] + rest for _, head, rest in quick])
        for (index, head, _), ids in zip(quick, joined, strict=True):
            settled = tails[head][:-_SETTLED_TOKENS]
            if settled and ids[: len(settled)] == settled:
                found[index] = ids[len(tails[head]) :]
        others = [(index, *pair) for index, pair in enumerate(pairs) if index not in found]
        joined = self._encode([head + rest for _, head, rest in others])
        for (index, head, _), ids in zip(others, joined, strict=True):
            found[index] = ids[len(head_ids[head]) :]
        return [found[index] for index in range(len(pairs))]

    def _encode(self, texts: Sequence[str]) -> list[list[int]]:
        fresh = iter(self._encode_anew([text for text in texts if text not in self._known]))
        return [[*self._known[text]] if text in self._known else next(fresh) for text in texts]

    def _encode_anew(self, texts: Sequence[str]) -> list[list[int]]:
        """With the tokenizer's special tokens, unless the text brings its own first token."""
        start = self._tokenizer.decode([self._start_token])
        started = [text.lstrip().startswith(start) for text in texts]
        flagged = list(zip(texts, started, strict=True))
        bare = iter(self._bare([text for text, has in flagged if has]))
        marked = iter(self._tokenise([text for text, has in flagged if not has], special=True))
        return [next(bare if has else marked) for has in started]

    def _bare(self, texts: list[str]) -> list[list[int]]:
        return self._tokenise(texts, special=False)

    def _tokenise(self, texts: list[str], *, special: bool) -> list[list[int]]:
        ids = []
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            ids += self._tokenizer(
                texts[start : start + _TEXTS_AT_ONCE],
                add_special_tokens=special,
                return_attention_mask=False,
                verbose=False,
            )["input_ids"]
        return ids

    @cached_property
    def _start_token(self) -> int:
        bos = self._tokenizer.bos_token_id
        return self._end_token if bos is None else bos

    @cached_property
    def _end_token(self) -> int:
        if self._tokenizer.eos_token_id is not None:
            return self._tokenizer.eos_token_id
        if not self._end_tokens:
            raise AuditError(
                f"The tokenizer of the {self._side} model names no end token. Set eos_token in its "
                "tokenizer_config.json."
            )
        return min(self._end_tokens)


def cut_left(ids: list[int], room: int) -> tuple[list[int], tuple[str, ...]]:
    return (ids, ()) if len(ids) <= room else (ids[-room:], (PROMPT_CUT,))


def _context_length(checkpoint: Checkpoint) -> int:
    config = checkpoint.config.get_text_config()
    for name in ("n_positions", "max_position_embeddings", "n_ctx"):
        if (length := getattr(config, name, None)) is not None and length > 0:
            return int(length)
    length = checkpoint.tokenizer.model_max_length
    return int(length) if length and length < _UNLIMITED else _DEFAULT_CONTEXT
