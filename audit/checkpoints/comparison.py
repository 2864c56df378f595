"""What differs between two checkpoints, their weights' values aside."""

from collections.abc import Iterator, Mapping
from typing import Any

from transformers import GenerationConfig

from audit.checkpoints import configs, tokenising
from audit.checkpoints.checkpoint import Checkpoint, vocabulary_rows
from audit.checkpoints.quantisation import quantisation_of
from audit.checkpoints.wording import plain_name, plain_value, some
from audit.errors import AuditError
from audit.phrases import counted
from audit.records import Finding

# Another finding covers these, or they have no part in what an audit computes.
_CONFIG_ELSEWHERE = ("quantization_config", "pad_token_id", "bos_token_id", "eos_token_id")
# Read by code that all models share, whether or not a config class declares them.
_CONFIG_SHARED = ("sliding_window", "attention_chunk_size", "layer_types", "is_causal", "rope_")
_GENERATION_ELSEWHERE = (
    *("_", "transformers_version", "pad_token_id", "bos_token_id", "eos_token_id"),
    *("use_cache", "cache_implementation", "output_"),
)
# A GGUF file states no more than these, under other class defaults and layer lists.
_CONFIG_IN_GGUF = (
    *("hidden_", "intermediate_size", "num_hidden", "num_attention", "num_key", "head_dim"),
    *("max_position", "rms_norm", "rope_parameters", "sliding_window", "query_pre", "num_experts"),
    *("moe_", "norm_topk", "attn_logit", "final_logit", "position_embedding_type", "num_local"),
    *("attention_multiplier", "embedding_multiplier", "residual_multiplier", "logits_scaling"),
)
_MIXED = "The deltas mix quantisation with the edit."
_WHOSE = {True: " Each side used its own.", False: " Both sides used the parent's.", None: ""}


def same_token_ids(parent: Checkpoint, modified: Checkpoint) -> bool:
    """Whether the parent's token ids mean the same to the modified model."""
    return _id_conflict(parent, modified) is None


def differences(
    parent: Checkpoint, modified: Checkpoint, *, as_shipped: bool | None
) -> list[Finding]:
    """Findings about the pair. Those about one side alone are its checkpoint's own.

    `as_shipped` is None where no model will answer, so that nobody's tokenizer is used.
    """
    findings = []
    if conflict := _id_conflict(parent, modified):
        if as_shipped is False:
            raise AuditError(
                f"Token ids differ in meaning between the parent '{parent.subject.name}' and the "
                f"modified model '{modified.subject.name}': {conflict}. Give as PARENT the model "
                "that it was made from, or pass --as-shipped to give each side its own tokenizer "
                "and go without KL."
            )
        message = f"Token ids differ in meaning ({conflict}), so KL cannot be measured."
        findings.append(Finding("token-ids-differ", "warning", message))
    used = _WHOSE[as_shipped]
    if not conflict and parent.tokenizer is not modified.tokenizer:
        compare = _rebuilt_tokenizers if _has_gguf(parent, modified) else _tokenizers
        findings += compare(parent.tokenizer, modified.tokenizer, used)
    findings += _templates(parent.tokenizer, modified.tokenizer, used)
    findings += _configs(parent.config, modified.config, _has_gguf(parent, modified))
    findings += _precisions(parent, modified)
    findings += _decoding(parent, modified)
    return findings


def _has_gguf(parent: Checkpoint, modified: Checkpoint) -> bool:
    return parent.from_gguf != modified.from_gguf


def _id_conflict(parent: Checkpoint, modified: Checkpoint) -> str | None:
    rows = vocabulary_rows(modified.config)
    if rows and rows < (vocabulary_rows(parent.config) or 0):
        reach = min(vocabulary_rows(parent.config) or 0, len(parent.tokenizer))
        if modified.from_gguf:  # Converting drops the rows of tokens for images.
            reach = tokenising.ordinary_size(parent.tokenizer)
        if rows < reach:
            return f"the parent has {reach:,} tokens, the modified model only {rows:,}"
    if parent.tokenizer is modified.tokenizer:
        return None
    ours, theirs = parent.tokenizer.get_vocab(), modified.tokenizer.get_vocab()
    taken = set(theirs.values())
    moved = sorted(
        i for token, i in ours.items() if theirs.get(token) != i and (token in theirs or i in taken)
    )
    if moved and _has_gguf(parent, modified):
        before, after = map(tokenising.meanings, (parent.tokenizer, modified.tokenizer))
        moved = [i for i in moved if before[i] != after.get(i)]
    if not moved:
        return None
    return f"{counted(len(moved), 'id')} of the parent's, starting at {moved[0]}"


def _tokenizers(parent: Any, modified: Any, used: str) -> Iterator[Finding]:
    ours, theirs = parent.get_vocab(), modified.get_vocab()
    yield from _appended(len(theirs.keys() - ours.keys()), len(ours), used)
    causes = []
    if dropped := len(ours.keys() - theirs.keys()):
        causes.append(f"it lacks {counted(dropped, 'token')} of the parent's")
    if parent.encode("") != modified.encode(""):
        causes.append("it puts other special tokens around a text")
    elif tokenising.behaviour(parent) != tokenising.behaviour(modified) or (
        _merges(parent) != _merges(modified)
    ):
        causes.append("it splits text differently")
    causes += [
        f"its {name} is another"
        for name in ("bos_token", "eos_token")
        if getattr(parent, name) != getattr(modified, name)
    ]
    yield from _tokenizer_differs(causes, used)


def _rebuilt_tokenizers(parent: Any, modified: Any, used: str) -> Iterator[Finding]:
    """Compares only what a GGUF file holds."""
    ours, theirs = tokenising.meanings(parent), tokenising.meanings(modified)
    yield from _appended(len(theirs.keys() - ours.keys()), len(ours), used)
    checks = {
        "it puts other special tokens around a text": parent.encode("") == modified.encode(""),
        "it splits text differently": tokenising.merges_agree(parent, modified),
        "its eos_token is another": parent.eos_token_id == modified.eos_token_id,
    }
    yield from _tokenizer_differs([cause for cause, same in checks.items() if not same], used)


def _appended(added: int, size: int, used: str) -> Iterator[Finding]:
    if added:
        yield Finding(
            "tokens-appended",
            "warning",
            f"The modified tokenizer adds {counted(added, 'token')} to the parent's {size:,}; "
            f"the other ids mean the same.{used}",
        )


def _tokenizer_differs(causes: list[str], used: str) -> Iterator[Finding]:
    if causes:
        message = f"The modified tokenizer differs from the parent's: {'; '.join(causes)}.{used}"
        yield Finding("tokenizer-differs", "warning", message)


def _merges(tokenizer: Any) -> Any:
    return tokenising.rules(tokenizer).get("model", {}).get("merges")


def _template(tokenizer: Any) -> str | None:
    template = tokenizer.chat_template
    if isinstance(template, dict):
        template = template.get("default")
    # Jinja itself unifies line ends and drops the last one.
    return str(template).replace("\r\n", "\n").removesuffix("\n") if template else None


def _templates(parent: Any, modified: Any, used: str) -> Iterator[Finding]:
    ours, theirs = _template(parent), _template(modified)
    if ours == theirs:
        return
    if theirs is None:
        message = f"The modified model has no chat template, and the parent has one.{used}"
    elif ours is None:
        message = "The modified model has a chat template, and the parent has none." + used.replace(
            "the parent's", "the parent's format, without it"
        )
    else:
        message = f"The modified model's chat template differs from the parent's.{used}"
    yield Finding("chat-template-differs", "warning", message)


def _changes(ours: Mapping[str, Any], theirs: Mapping[str, Any], keys: set[str]) -> str:
    described = []
    for key in sorted(keys):
        if ours.get(key) != theirs.get(key):
            before, after = plain_value(ours.get(key)), plain_value(theirs.get(key))
            change = "changed" if before == after else f"{before} → {after}"
            described.append(f"{plain_name(key)} {change}")
    return some(described, shown=8)


def _configs(parent: Any, modified: Any, has_gguf: bool) -> Iterator[Finding]:
    sides = [config.get_text_config(decoder=True) for config in (parent, modified)]
    ours, theirs = map(configs.essentials, sides)
    keys = {key for key in ours.keys() | theirs.keys() if not key.startswith(_CONFIG_ELSEWHERE)}
    if all(type(side).__module__.startswith("transformers.") for side in sides):
        # Tools and older versions leave keys behind that the model never reads.
        declared = {name for side in sides for name in dir(type(side))}
        declared |= {name for side in sides for name in getattr(side, "__dataclass_fields__", ())}
        keys = {
            key
            for key in keys
            if key.partition(".")[0] in declared
            or key.startswith(_CONFIG_SHARED)
            or (key in ours and key in theirs)
        }
        keys.discard("rope_parameters.type")  # The older spelling of rope_type.
    if has_gguf:
        keys = {key for key in keys if key.startswith(_CONFIG_IN_GGUF)}
        keys = {
            key for key in keys if ours.get(key) is not None and theirs.get(key) is not None
        } | (keys & {"sliding_window"})
    if changes := _changes(ours, theirs, keys):
        yield Finding(
            "config-differs",
            "warning",
            f"The configs differ, parent → modified: {changes}. An audit runs each side with its "
            "own, so its deltas include this.",
        )


def _precisions(parent: Checkpoint, modified: Checkpoint) -> Iterator[Finding]:
    ours, theirs = quantisation_of(parent.config), quantisation_of(modified.config)
    stored = (
        f"The parent is stored as {parent.subject.precision} and the modified model as "
        f"{modified.subject.precision}"
    )
    if ours and theirs:
        shared = {key for key in ours.keys() & theirs.keys() if not key.startswith(("_", "meta"))}
        if changes := _changes(ours, theirs, shared):
            message = f"{stored} ({changes}). {_MIXED}"
            yield Finding("quantisation-differs", "warning", message)
    elif parent.subject.precision == modified.subject.precision:
        return
    elif parent.is_quantised or modified.is_quantised:
        yield Finding("quantisation-differs", "warning", f"{stored}. {_MIXED}")
    else:
        message = f"{stored}. An audit's deltas include any rounding between the two."
        yield Finding("precision-differs", "warning", message)


def _decoding(parent: Checkpoint, modified: Checkpoint) -> Iterator[Finding]:
    has_gguf = _has_gguf(parent, modified)
    # A GGUF file has no generation config, and so no full list of end tokens.
    if parent.end_tokens != modified.end_tokens and not (
        has_gguf and parent.tokenizer.eos_token_id == modified.tokenizer.eos_token_id
    ):
        yield Finding(
            "end-tokens-differ",
            "warning",
            f"The parent ends its turn on token ids {plain_value(sorted(parent.end_tokens))} and "
            f"the modified model on {plain_value(sorted(modified.end_tokens))}, so replies may "
            "end at other points for the model's users.",
        )
    if has_gguf:
        return
    defaults = GenerationConfig._get_default_generation_params()
    ours, theirs = (
        defaults | {key: value for key, value in side.generation.items() if value is not None}
        for side in (parent, modified)
    )
    keys = {key for key in ours.keys() | theirs.keys() if not key.startswith(_GENERATION_ELSEWHERE)}
    if changes := _changes(ours, theirs, keys):
        yield Finding(
            "generation-config-differs",
            "note",
            f"The generation configs differ, parent → modified: {changes}. An audit uses "
            "neither; the model's users get the modified one.",
        )
