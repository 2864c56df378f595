"""Which model an adapter belongs on. Any model of the same shape would accept it."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from audit.checkpoints.checkpoint import Checkpoint
from audit.checkpoints.locate import cached_folder
from audit.checkpoints.tensor_names import OTHER_MODALITY, common_name
from audit.checkpoints.wording import Fault, plain_name
from audit.errors import AuditError
from audit.names import HUB_ID, from_hub_cache
from audit.phrases import without_controls
from audit.records import Finding

_FIELD = "base_model_name_or_path in adapter_config.json"


class NamedBase:
    """The base as adapter_config.json names it."""

    def __init__(self, written: dict[str, object], adapter: Path) -> None:
        self.name = without_controls(str(written.get("base_model_name_or_path") or ""))
        self.revision = str(written.get("revision") or "")
        places = [os.path.expanduser(self.name), os.path.join(adapter.parent, self.name)]
        self.path = next((Path(p) for p in places if self.name and os.path.exists(p)), None)
        self.hub_id = self.name if not self.path and HUB_ID.fullmatch(self.name) else None
        if cached := from_hub_cache(self.name):
            self.hub_id, self.revision = cached
        self.label = plain_name(self.name)
        if self.hub_id:
            self.label = "/".join(map(plain_name, self.hub_id.split("/")))

    @property
    def spec(self) -> str:
        if self.path:
            return str(self.path)
        return (self.hub_id or self.name) + (f"@{self.revision}" if self.revision else "")


def own_base(named: NamedBase, open_base: Callable[[str], Checkpoint]) -> Checkpoint:
    if not named.name:
        raise Fault(f"is an adapter that names no base model. Set {_FIELD}.")
    try:
        return open_base(named.spec)
    except AuditError as error:
        raise Fault(
            f"is an adapter whose base cannot be opened. {error} Or set {_FIELD}."
        ) from error


def base_in_parent(
    named: NamedBase, parent: Checkpoint, open_base: Callable[[str], Checkpoint]
) -> tuple[Checkpoint, list[Finding]]:
    """The parent, or its base where both sides are adapters for one model. Never another."""
    if parent.base and not _is_named(named, parent):
        parent = parent.base
    if _is_named(named, parent):
        stated, actual = named.revision, parent.subject.revision
        if actual and re.fullmatch("[0-9a-f]{7,40}", stated) and not actual.startswith(stated):
            return parent, [_unverified(f"was made for another revision ({stated[:12]})")]
        return parent, []
    if found := _on_this_machine(named, open_base):
        if _text_digests(found) == _text_digests(parent):
            return parent, []
        raise _another(named, parent, "has other weights")
    if not named.name:
        return parent, [_unverified("names no base")]
    names = (parent.subject.name, parent.source.name if parent.source else "")
    if _last(named.label) in map(_last, names):
        same = f"names '{named.label}', which matches the parent by name alone"
        return parent, [_unverified(same, "note")]
    if named.hub_id:
        raise _another(named, parent, "is not the parent's name")
    return parent, [_unverified(f"names the folder '{named.label}', which cannot be read here")]


def _is_named(named: NamedBase, checkpoint: Checkpoint) -> bool:
    if named.path and checkpoint.source and named.path.samefile(checkpoint.source):
        return True
    hub_id = checkpoint.subject.hub_id or ""
    return bool(hub_id) and hub_id.lower() == (named.hub_id or named.name).lower()


def _on_this_machine(named: NamedBase, open_base: Callable[[str], Checkpoint]) -> Checkpoint | None:
    """Opened only to compare fingerprints. Nothing is downloaded."""
    folder = named.path or (cached_folder(named.hub_id, named.revision) if named.hub_id else None)
    try:
        return open_base(str(folder)) if folder else None
    except AuditError:
        return None


def _text_digests(checkpoint: Checkpoint) -> dict[str, str]:
    """Equal for a multimodal model and its text model, saved on its own."""
    digests = checkpoint.digests
    keys = {key: key for key in digests} | checkpoint.layout.tied
    return {common_name(n): digests[key] for n, key in keys.items() if not OTHER_MODALITY.search(n)}


def _last(name: str) -> str:
    return name.rpartition("/")[2].lower()


def _another(named: NamedBase, parent: Checkpoint, reason: str) -> Fault:
    return Fault(
        f"is an adapter for another base: it names '{named.name[:200]}', which {reason}, and the "
        f"parent is '{parent.subject.name}'. Give that base as PARENT. If the adapter does belong "
        f"on this parent, set {_FIELD} to the parent's folder or Hub id, or give `audit pair` "
        "the base's Hub id as --parent-id."
    )


def _unverified(reason: str, severity: str = "warning") -> Finding:
    message = f"The adapter {reason}. It was applied to the parent; check that it was made for it."
    return Finding("adapter-base-unverified", "note" if severity == "note" else "warning", message)
