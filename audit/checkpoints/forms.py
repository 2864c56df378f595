"""From what the user typed to a checkpoint, whatever its form."""

from dataclasses import replace
from importlib.util import find_spec

from audit.checkpoints.adapter_base import NamedBase, base_in_parent, own_base
from audit.checkpoints.checkpoint import Checkpoint, blaming, names_in, read_folder
from audit.checkpoints.file_stamp import FileStamp
from audit.checkpoints.locate import Location, locate
from audit.checkpoints.weight_files import is_adapter, read_json
from audit.checkpoints.wording import Fault
from audit.progress import SILENT, Progress


def open_checkpoint(
    spec: str,
    side: str,
    *,
    parent: Checkpoint | None = None,
    trust_remote_code: bool = False,
    progress: Progress = SILENT,
) -> Checkpoint:
    """Finds, checks and fingerprints a model, a LoRA adapter or a GGUF file, here or on the Hub.

    An adapter goes on `parent`, or with none, on the base that it names.
    """
    with blaming(side, str(spec)):
        location = locate(str(spec), with_code=trust_remote_code, progress=progress)
        if _holds_adapter(location):
            return _open_adapter(location, side, parent, trust_remote_code, progress)
        return _open_whole(location, side, parent, trust_remote_code, progress)


def _holds_adapter(location: Location) -> bool:
    return location.path.is_dir() and is_adapter(names_in(location.path))


def _open_whole(
    location: Location, side: str, parent: Checkpoint | None, trust: bool, progress: Progress
) -> Checkpoint:
    stamps = (FileStamp.of(location.path),)
    if location.path.is_dir():
        return replace(read_folder(location, side, trust, progress), stamps=stamps)
    _require_package("gguf", "gguf", "a GGUF file")
    from audit.checkpoints.gguf_checkpoint import read_gguf_checkpoint

    return replace(read_gguf_checkpoint(location, side, parent, progress), stamps=stamps)


def _open_adapter(
    location: Location, side: str, parent: Checkpoint | None, trust: bool, progress: Progress
) -> Checkpoint:
    _require_package("peft", "lora", "an adapter")
    from audit.checkpoints.adapter import read_adapter

    def open_base(spec: str, trust: bool = False) -> Checkpoint:
        with blaming("base", spec):
            place = locate(spec, with_code=trust, progress=progress)
            if _holds_adapter(place):
                raise Fault("is itself an adapter. Merge it first.")
            return _open_whole(place, "base", None, trust, progress)

    stamp = FileStamp.of(location.path)
    written = read_json(location.path / "adapter_config.json")
    named = NamedBase(written, location.path)
    if parent:
        base, findings = base_in_parent(named, parent, open_base)
    else:
        base = own_base(named, lambda spec: open_base(spec, trust))
        findings = list(base.findings)
    adapted = read_adapter(location, written, base, side, trust, progress)
    return replace(adapted, findings=(*findings, *adapted.findings), stamps=(*base.stamps, stamp))


def _require_package(package: str, extra: str, form: str) -> None:
    if not find_spec(package):
        raise Fault(
            f"is {form}, which needs the {package} package. "
            f"Run: pip install 'abliteration-audit[{extra}]'"
        )
