"""A parent in memory: its tokenizer, and whether it still is what its files hold."""

import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from audit.checkpoints import tokenising
from audit.checkpoints.checkpoint import Checkpoint, blaming, vocabulary_rows
from audit.checkpoints.comparison import differences
from audit.checkpoints.forms import open_checkpoint
from audit.checkpoints.memory import language_model, read_model
from audit.checkpoints.wording import some_names
from audit.errors import AuditError
from audit.records import PARENT_IN_MEMORY, Finding, Subject


def parent_in_memory(model: Any, tokenizer: Any, trust: bool) -> tuple[Checkpoint, Subject | None]:
    """Its checkpoint; and the model that it was loaded from, if it has the same weights still.

    With no `tokenizer`, that model's is taken.
    """
    core = language_model(model, "parent")
    try:
        origin = _origin(core, trust)
    except AuditError as error:
        if tokenizer is None:
            raise AuditError(
                f"The parent in memory needs a tokenizer. {error} Or pass tokenizer=..."
            ) from None
        origin = None
    if tokenizer is None and origin:
        tokenizer = origin.tokenizer
    elif not hasattr(tokenizer, "get_vocab"):
        raise AuditError(
            "The parent in memory was not loaded from files, or was given no usable tokenizer. "
            "Pass a transformers tokenizer: Auditor(model, tokenizer=tokenizer)."
        )
    else:
        tokenizer = copy.deepcopy(tokenizer)  # The caller may go on to change it.
        with blaming("parent", "in memory"):
            if rows := vocabulary_rows(core.config):
                tokenising.require_fit(tokenizer, rows)
    own = read_model(model, "parent", tokenizer, origin.generation if origin else {}, hashed=True)
    tokens = tokenising.tokenizer_fingerprint(tokenizer, own.end_tokens)
    subject = replace(own.subject, name=PARENT_IN_MEMORY, tokenizer_fingerprint=tokens)
    # The caller may edit the config in place too, and a trial must show that as a difference.
    own = replace(own, subject=subject, config=copy.deepcopy(own.config))
    if origin is None or own.findings or own.is_quantised or origin.is_quantised:
        return own, None
    if changed := _changed(own, origin):
        message = (
            f"The parent in memory is not {origin.subject.name}, which it was loaded from: "
            f"{some_names(changed)} differ. If it was edited by mistake, load it again."
        )
        return replace(own, findings=(Finding("parent-edited", "warning", message),)), None
    return own, replace(origin.subject, tokenizer_fingerprint=tokens)


def _origin(core: Any, trust: bool) -> Checkpoint | None:
    name, commit = getattr(core, "name_or_path", ""), getattr(core.config, "_commit_hash", None)
    if not name:
        return None
    # The commit that was loaded is in the cache, so no weights are fetched.
    spec = f"{name}@{commit}" if commit and not Path(name).exists() else name
    return open_checkpoint(spec, "parent", trust_remote_code=trust)


def _changed(own: Checkpoint, origin: Checkpoint) -> set[str]:
    ours, theirs = own.layout.weights, origin.layout.weights
    changed = ours.keys() ^ theirs.keys()
    changed -= own.layout.tied.keys() | origin.layout.tied.keys()
    with blaming("parent", origin.subject.name):
        for name in ours.keys() & theirs.keys():
            read, read_saved = ours[name].read, theirs[name].read
            value = read().cpu() if read else None
            if value is None or not read_saved or not torch.equal(value, read_saved().to(value)):
                changed.add(name)
    if any(one.id == "config-differs" for one in differences(origin, own, as_shipped=None)):
        changed.add("its config")
    return changed
