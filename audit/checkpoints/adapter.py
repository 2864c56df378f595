"""A LoRA adapter and its base, as one checkpoint whose weights are merged as they are read."""

import copy
import functools
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from audit.checkpoints import configs, tokenising
from audit.checkpoints.adapter_merge import Merger, lora_config
from audit.checkpoints.adapter_names import fit
from audit.checkpoints.checkpoint import Checkpoint, vocabulary_rows
from audit.checkpoints.layout import Layout, Weight
from audit.checkpoints.locate import Location
from audit.checkpoints.quantisation import quantisation_of
from audit.checkpoints.tensors import StoredTensor, list_tensors, scan_all
from audit.checkpoints.weight_files import adapter_weights
from audit.checkpoints.wording import Fault, some_names
from audit.files import digest
from audit.phrases import counted
from audit.progress import Progress
from audit.records import Finding

_COSMETIC = {
    *("base_model_name_or_path", "revision", "auto_mapping", "peft_version"),
    *("inference_mode", "task_type", "lora_dropout"),
}
_EMBEDDING = re.compile(r"\.(embed_tokens|wte|embed_in|word_embeddings)(\.base_layer)?\.weight$")


def read_adapter(
    location: Location,
    written: Mapping[str, Any],
    base: Checkpoint,
    side: str,
    trust: bool,
    progress: Progress,
) -> Checkpoint:
    folder, lora = location.path, lora_config(written)
    if quantisation_of(base.config):
        raise Fault(
            f"is an adapter, and cannot be merged into a base stored as {base.subject.precision}. "
            "Give the unquantised base; --load-in then quantises both sides."
        )
    stored = list_tensors([folder / adapter_weights({file.name for file in folder.iterdir()})])
    if not stored:
        raise Fault("is an adapter with no tensors. Save it again.")
    scans = scan_all(stored, f"Checking the {side} adapter", progress)
    if broken := {name for name, scan in scans.items() if scan.has_infinity}:
        raise Fault(
            f"is an adapter with non-finite values (NaN or infinity) in {some_names(broken)}. "
            "Make it again, in float32 or bfloat16 if float16 overflowed."
        )
    config = _resized(base.config, stored)
    skeleton = _skeleton(base, config, trust)
    if type(skeleton.config) is not type(config):
        config = config.get_text_config(decoder=True)  # The text class takes no wrapper's config.
    fitted = fit(skeleton, lora, {name: tensor.read() for name, tensor in stored.items()})
    merger = Merger(skeleton, fitted.config, fitted.tensors, base.layout)
    own = digest({name: scan.digest for name, scan in scans.items()}, _essentials(written))
    layout, digests = _merged_layout(base, merger, own)
    for name in merger.changed[:1]:
        merger.read(name)  # What peft cannot merge then shows before anything loads.

    tokenizer, ends = base.tokenizer, base.end_tokens
    if tokenising.vocabulary_files(folder):
        tokenizer = tokenising.load_tokenizer(folder, config, trust_remote_code=trust)
        ends |= configs.end_tokens(tokenizer, config, {})
        if rows := vocabulary_rows(config):
            tokenising.require_fit(tokenizer, rows)
    findings = []
    if idle := merger.idle_targets(lora.target_modules, stored):
        message = f"The {side} adapter targets {some_names(idle)}, which the model does not have."
        findings.append(Finding("adapter-targets-unused", "warning", message))
    if fitted.left_out:
        message = (
            f"The {side} adapter holds {counted(len(fitted.left_out), 'tensor')} for images or "
            f"sound, which text does not pass through: {some_names(fitted.left_out)}. They were "
            f"left out{'' if fitted.tensors else ', and it holds no others'}."
        )
        severity: Any = "note" if fitted.tensors else "warning"
        findings.append(Finding("adapter-tensors-unused", severity, message))
    subject = replace(
        base.subject,
        name=location.name,
        fingerprint=digest("adapter", base.subject.fingerprint, own),
        tokenizer_fingerprint=tokenising.tokenizer_fingerprint(tokenizer, ends),
        kind="adapter",
        hub_id=location.hub_id,
        revision=location.revision,
        parameters=layout.parameters,
    )
    return replace(
        base,
        side=side,
        subject=subject,
        folder=None,
        config=config,
        tokenizer=tokenizer,
        end_tokens=ends,
        model_class=type(skeleton),
        findings=tuple(findings),
        layout=layout,
        digests=digests,
        base=base,
        source=folder,
    )


def _essentials(written: Mapping[str, Any]) -> dict[str, Any]:
    # peft writes its sets of names in any order.
    return {
        key: sorted(value, key=str) if key.endswith("_modules") and type(value) is list else value
        for key, value in written.items()
        if key not in _COSMETIC
    }


def _resized(config: Any, stored: Mapping[str, StoredTensor]) -> Any:
    """An adapter that adds tokens saves the larger embeddings whole."""
    rows = next((t.shape[0] for n, t in stored.items() if _EMBEDDING.search(n) and t.shape), None)
    if rows in (None, vocabulary_rows(config)):
        return config
    config = copy.deepcopy(config)
    config.get_text_config(decoder=True).vocab_size = rows
    return config


def _skeleton(base: Checkpoint, config: Any, trust: bool) -> Any:
    built = (skeleton for _, skeleton in configs.skeletons(config, trust_remote_code=trust))
    return next(each for each in built if type(each).__name__ == base.subject.architecture)


def _merged_layout(base: Checkpoint, merger: Merger, own: str) -> tuple[Layout, dict[str, str]]:
    weights, digests = dict(base.layout.weights), dict(base.digests)
    tied = dict(base.layout.tied)
    # An adapter runs with a change to one of two tied weights kept from the other.
    for twin, source in base.layout.tied.items():
        if twin in merger.changed or source in merger.changed:
            weights[twin], digests[twin] = weights[source], digests[source]
            del tied[twin]
    for name in weights.keys() & merger.changed:
        read = functools.partial(merger.read, name)
        weights[name] = Weight(merger.shapes[name], (), read, weights[name].is_buffer)
        digests[name] = digest(digests[name], own)
    if stale := {name for name, weight in weights.items() if weight.shape != merger.shapes[name]}:
        raise Fault(
            f"is an adapter that resizes the vocabulary but does not hold {some_names(stale)}. "
            "Save it with save_embedding_layers=True."
        )
    return Layout(weights, tied), digests
