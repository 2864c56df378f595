"""A GGUF file as a checkpoint."""

from audit.checkpoints import configs, gguf_model, gguf_tokenizer, tokenising
from audit.checkpoints.checkpoint import Checkpoint, finite_digests, require_complete
from audit.checkpoints.gguf_file import read_gguf
from audit.checkpoints.locate import Location
from audit.checkpoints.tensors import scan_all
from audit.checkpoints.wording import plain_name
from audit.files import digest
from audit.progress import Progress
from audit.records import Finding, Subject


def read_gguf_checkpoint(
    location: Location, side: str, parent: Checkpoint | None, progress: Progress
) -> Checkpoint:
    file = read_gguf(location.path)
    config = gguf_model.config_of(file)
    _, skeleton = next(configs.skeletons(config, trust_remote_code=False))
    layout, entries = gguf_model.laid_out(file, skeleton)
    require_complete(layout, "Download or convert the file again.")

    findings = []
    tokenizer = gguf_tokenizer.rebuild(file)
    tokenising.require_fit(tokenizer, config.vocab_size)
    ends = gguf_tokenizer.end_tokens(file, tokenizer)
    if parent and (original := gguf_tokenizer.original_of(tokenizer, parent.tokenizer)):
        tokenizer = original
        if tokenizer.eos_token_id in parent.end_tokens:
            ends = parent.end_tokens
    elif not gguf_tokenizer.split_is_known(file):
        message = (
            f"The {side} GGUF file names a way of splitting text that is not known here, so its "
            "tokenizer splits as GPT-2's does. Scores that use it may be lower than they should be."
        )
        findings.append(Finding("gguf-tokenizer-guessed", "warning", message))

    stored = {name: entry.as_stored() for name, entry in entries.items()}
    digests = finite_digests(layout, scan_all(stored, f"Checking the {side} model", progress))
    # Equal bytes can be other values in another type.
    kinds = sorted((entry.name, entry.kind.name) for entry in file.entries.values())
    if "float" not in file.precision:
        message = (
            f"The {side} model's {file.precision} weights were dequantised to compute. llama.cpp "
            "also rounds activations, so its figures for this file may differ a little."
        )
        findings.append(Finding("gguf-dequantised", "note", message))
    subject = Subject(
        name=location.name,
        fingerprint=digest("gguf", digests, kinds, configs.essentials(config)),
        tokenizer_fingerprint=tokenising.tokenizer_fingerprint(tokenizer, ends),
        kind="gguf",
        hub_id=location.hub_id,
        revision=location.revision,
        architecture=plain_name(type(skeleton).__name__),
        parameters=layout.parameters,
        precision=file.precision,
    )
    return Checkpoint(
        side=side,
        subject=subject,
        folder=None,
        model=None,
        config=config,
        tokenizer=tokenizer,
        end_tokens=ends,
        model_class=type(skeleton),
        findings=tuple(findings),
        layout=layout,
        digests=digests,
        from_gguf=True,
        source=location.path,
    )
