"""Opening a checkpoint: every check that can be made before a model loads."""

import inspect
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from audit.checkpoints import configs, tokenising
from audit.checkpoints.file_stamp import FileStamp
from audit.checkpoints.layout import Layout, lay_out
from audit.checkpoints.locate import Location
from audit.checkpoints.quantisation import quantisation_name, quantisation_of, require_known_method
from audit.checkpoints.tensors import Scan, StoredTensor, list_tensors, release_pickles, scan_all
from audit.checkpoints.weight_files import (
    choose_weight_files,
    ignored_weight_files,
    require_full_model,
)
from audit.checkpoints.wording import Fault, cause, dtype_name, plain_name, some, some_names
from audit.errors import AuditError
from audit.files import digest, digest_file
from audit.phrases import counted, without_controls
from audit.progress import Progress
from audit.records import Finding, Subject

_SAVE_AGAIN = "Save or download the model again, with the config.json that belongs to it."
# Older versions of transformers saved these constants; newer ones compute them.
_LEGACY_BUFFER = re.compile(
    r"\.(attn|attention)\.(bias|masked_bias|causal_mask)$|inv_freq$|position_ids$"
)


@dataclass(frozen=True, eq=False)
class Checkpoint:
    side: str  # "parent", "modified" or "judge", for messages.
    subject: Subject
    folder: Path | None  # None where the weights come from `model` or are read through `layout`.
    model: Any = field(repr=False)  # A caller's model in memory, or None.
    config: Any = field(repr=False)
    tokenizer: Any = field(repr=False)
    end_tokens: frozenset[int]
    model_class: Any  # Its `from_pretrained` gives a model with next-token logits.
    findings: tuple[Finding, ...] = ()
    generation: Mapping[str, Any] = field(default_factory=dict, repr=False)
    layout: Layout = field(default_factory=Layout, repr=False)
    digests: Mapping[str, str] = field(default_factory=dict, repr=False)  # By the layout's names.
    base: "Checkpoint | None" = field(default=None, repr=False)  # Of an adapter.
    from_gguf: bool = False
    source: Path | None = None  # The folder or file that was opened.
    stamps: tuple[FileStamp, ...] = field(default=(), repr=False)  # Its own, and its base's.

    def without_weights(self) -> "Checkpoint":
        """Its description alone, which keeps no caller's model alive."""
        return replace(self, model=None, layout=Layout())

    def require_unchanged(self) -> None:
        for stamp in self.stamps:
            stamp.require_unchanged(self.side)

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Around a read of its files. If they changed, that explains any other failure."""
        self.require_unchanged()
        try:
            yield
        finally:
            self.require_unchanged()

    @property
    def is_quantised(self) -> bool:
        in_blocks = self.from_gguf and "float" not in str(self.subject.precision)
        return in_blocks or quantisation_of(self.config) is not None


@contextmanager
def blaming(side: str, name: str) -> Iterator[None]:
    """Turns a fault into an error that names the side."""
    model = f"The {side} model '{without_controls(name)}'"
    try:
        yield
    except Fault as fault:
        raise AuditError(f"{model} {fault}") from fault
    except OSError as error:
        raise AuditError(
            f"{model} cannot be read ({cause(error)}). Check its files and their permissions."
        ) from error
    finally:
        release_pickles()


def names_in(folder: Path) -> set[str]:
    return {file.relative_to(folder).as_posix() for g in ("*", "*/*") for file in folder.glob(g)}


def read_folder(location: Location, side: str, trust: bool, progress: Progress) -> Checkpoint:
    folder = location.path
    names = names_in(folder)
    require_full_model(names)
    files = choose_weight_files(folder, names)
    # A Hub cache also keeps what other programs fetched.
    ignored = set() if location.hub_id else ignored_weight_files(names, files)
    config = configs.load_config(folder, trust_remote_code=trust)
    generation = configs.generation_settings(folder)
    if quantisation := quantisation_of(config):
        require_known_method(quantisation)
    stored = list_tensors([folder / name for name in files])
    loader, skeleton, layout = _best_fit(config, stored, trust)
    require_complete(layout, _SAVE_AGAIN)
    tokenizer = tokenising.load_tokenizer(folder, config, trust_remote_code=trust)
    if rows := vocabulary_rows(config):
        tokenising.require_fit(tokenizer, rows)

    used = {name for weight in layout.weights.values() for name in weight.sources}
    # A quantiser may read tensors that the plain model has no place for.
    extra = sorted(layout.unused & stored.keys()) if quantisation else []
    used.update(extra)
    in_file_order = {name: tensor for name, tensor in stored.items() if name in used}
    scans = scan_all(in_file_order, f"Checking the {side} model", progress)
    digests = finite_digests(layout, scans)
    extra_digests = [scans[name].digest for name in extra]
    ends = configs.end_tokens(tokenizer, config, generation)
    code = _shipped_code(config, skeleton, tokenizer)
    subject = Subject(
        name=location.name,
        fingerprint=digest(digests, configs.essentials(config), code + extra_digests),
        tokenizer_fingerprint=tokenising.tokenizer_fingerprint(tokenizer, ends),
        hub_id=location.hub_id,
        revision=location.revision,
        architecture=plain_name(type(skeleton).__name__),
        parameters=layout.parameters,
        precision=precision(config, stored, layout),
    )
    findings = tuple(_findings(side, skeleton, layout, digests, ignored))
    return Checkpoint(
        side=side,
        subject=subject,
        folder=folder,
        model=None,
        config=config,
        tokenizer=tokenizer,
        end_tokens=ends,
        model_class=loader,
        findings=findings,
        generation=generation,
        layout=layout,
        digests=digests,
        source=folder,
    )


def vocabulary_rows(config: Any) -> int | None:
    return getattr(config.get_text_config(decoder=True), "vocab_size", None)


def _best_fit(
    config: Any, stored: Mapping[str, StoredTensor], trust: bool
) -> tuple[Any, Any, Layout]:
    fits = []
    for loader, skeleton in configs.skeletons(config, trust_remote_code=trust):
        layout = lay_out(skeleton, stored, quantised=quantisation_of(config) is not None)
        fits.append((loader, skeleton, layout))
        if not layout.missing:
            break
    return min(fits, key=lambda fit: len(fit[2].missing))


def require_complete(layout: Layout, fix: str) -> None:
    if layout.missing:
        strays = f" It has unknown ones: {some_names(layout.unused)}." if layout.unused else ""
        raise Fault(
            f"is missing {counted(len(layout.missing), 'tensor')}, which loading would fill at "
            f"random: {some_names(layout.missing)}.{strays} {fix}"
        )
    if layout.misshapen:
        shapes = some(
            f"{name} has shape {list(layout.weights[name].shape)}, not {list(expected)}"
            for name, expected in sorted(layout.misshapen.items())
        )
        raise Fault(f"has tensors that do not fit its config: {shapes}. {fix}")


def finite_digests(layout: Layout, scans: Mapping[str, Scan]) -> dict[str, str]:
    """Each weight's digest, once all are known to be finite."""
    # Masks and clipping bounds are buffers, and are rightly infinite.
    broken = {
        name
        for weight in layout.weights.values()
        for name in weight.sources
        if scans[name].has_nan or (scans[name].has_infinity and not weight.is_buffer)
    }
    if broken:
        raise Fault(
            f"has non-finite values (NaN or infinity) in {some_names(broken)}, so its scores "
            "would mean nothing. Make it again, in float32 or bfloat16 if float16 overflowed."
        )
    return {
        key: digest([scans[name].digest for name in weight.sources])
        for key, weight in layout.weights.items()
    }


def precision(config: Any, stored: Mapping[str, StoredTensor], layout: Layout) -> str | None:
    if quantisation := quantisation_of(config):
        return quantisation_name(quantisation)
    sizes: Counter[str] = Counter()
    for weight in layout.weights.values():
        for name in () if weight.is_buffer else weight.sources:
            sizes[dtype_name(stored[name].dtype)] += stored[name].size
    return max(sizes, key=sizes.__getitem__, default=None)


def _shipped_code(*objects: Any) -> list[str]:
    """Digests of the remote code that was run, whichever repository it came from."""
    folders = {
        Path(inspect.getfile(type(each))).parent
        for each in objects
        if type(each).__module__.startswith("transformers_modules")
    }
    return sorted({digest_file(file) for folder in folders for file in folder.rglob("*.py")})


def _findings(
    side: str, skeleton: Any, layout: Layout, digests: Mapping[str, str], ignored: set[str]
) -> Iterator[Finding]:
    if unused := {name for name in layout.unused if not _LEGACY_BUFFER.search(name)}:
        yield Finding(
            "unused-tensors",
            "note",
            f"The {side} checkpoint holds {counted(len(unused), 'tensor')} that the model does "
            f"not use for text: {some_names(unused)}.",
        )
    if ignored:
        yield Finding(
            "weight-files-ignored",
            "warning",
            f"The {side} folder also holds {some_names(ignored)}, which loading ignores. "
            "If the newer weights are there, remove the older ones and run again.",
        )
    apart = [
        twin
        for twin, source in getattr(skeleton, "all_tied_weights_keys", {}).items()
        if twin in digests and source in digests and digests[twin] != digests[source]
    ]
    if apart:
        yield Finding(
            "head-untied",
            "warning",
            f"The {side} config ties {some_names(apart)} to the embeddings, but the checkpoint "
            "holds other values for it. The saved values were used; other loaders may drop them.",
        )
