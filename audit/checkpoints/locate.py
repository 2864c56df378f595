"""From what the user typed to a folder or a GGUF file on this machine."""

import os
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub import errors as hub_errors
from rich.filesize import decimal

from audit.checkpoints.weight_files import (
    adapter_weights,
    choose_weight_files,
    is_adapter,
    require_full_model,
)
from audit.checkpoints.wording import Fault, cause, some_names
from audit.errors import did_you_mean
from audit.files import nearest_existing
from audit.names import HUB_ID, from_hub_cache
from audit.network import causes, hub_fault
from audit.phrases import without_controls
from audit.progress import SILENT, Progress

_REPOSITORY = re.compile(rf"{HUB_ID.pattern}|\w[\w.-]*", re.ASCII)  # The oldest have no owner.
_HUB_FILE = re.compile(rf"({HUB_ID.pattern})(?:/(?=.*\.(?i:gguf)$)|:)(\w[\w.+/-]*)", re.ASCII)
_WEIGHT_SUFFIXES = (".gguf", ".safetensors", ".bin", ".pt", ".pth", ".ckpt")
_SMALL_FILE = re.compile(
    r"((adapter_|generation_|processor_)?config|added_tokens|special_tokens_map|tekken|vocab|merges)\.(json|txt)"
    r"|(tokenizer|chat_template|quant)[^/]*\.(json|jinja|model(\.v\d+)?)"
    r"|[^/]+\.(model|tiktoken|spm)|(model\.safetensors|pytorch_model\.bin)\.index\.json"
    r"|additional_chat_templates/[^/]+\.jinja"
)
_HUB_TIMEOUT_SECONDS = 20


@dataclass(frozen=True, slots=True)
class Location:
    path: Path  # A folder, or a GGUF file.
    name: str
    hub_id: str | None = None
    revision: str | None = None


@dataclass(frozen=True, slots=True)
class _OnHub:
    repository: str
    revision: str | None
    file: str = ""  # One GGUF file.


def locate(spec: str, *, with_code: bool, progress: Progress) -> Location:
    model = _read_spec(spec)
    if isinstance(model, Location):
        return model
    folder, _ = _download(model, with_code, progress, with_weights=True)
    if model.file:
        return _local(folder / model.file)
    return Location(folder, model.repository, model.repository, folder.name)


def download_size(spec: str, *, with_code: bool = False) -> int:
    """The bytes of weights that `locate` would fetch. Only the small files are fetched here."""
    model = _read_spec(spec)
    if isinstance(model, Location):
        return 0
    return _download(model, with_code, SILENT, with_weights=False)[1]


def _read_spec(spec: str) -> Location | _OnHub:
    if not spec.strip():
        raise Fault("has an empty name. Give a folder or a Hub id.")
    path = Path(os.path.expanduser(spec))
    if os.path.isdir(path):
        return _local(Path(os.path.abspath(path)))
    if os.path.isfile(path):
        if _is_gguf(path):
            return _local(Path(os.path.abspath(path)))
        raise Fault(f"is a file. Give the folder that holds it and config.json: '{path.parent}'.")
    repository, _, revision = spec.partition("@")
    file = None if ".." in repository else _HUB_FILE.fullmatch(repository)
    if file and (not os.path.isdir(path.parts[0]) or cached_folder(file[1], revision, file[2])):
        return _OnHub(file[1], revision or None, file[2])
    if not _REPOSITORY.fullmatch(repository) or repository.lower().endswith(_WEIGHT_SUFFIXES):
        raise Fault(
            f"is neither a folder, a GGUF file nor a Hub id.{_nearest_folder(path)} Check the path."
        )
    # "out/model" could be either. Beside a folder "out" it is a path, and stays private.
    if "/" in repository and os.path.isdir(path.parent) and not cached_folder(repository, revision):
        raise Fault(
            f"is not a folder in '{path.parent}'.{_nearest_folder(path)} Check the path. "
            f"If it is a Hub id, run from a place that has no folder '{path.parent}'."
        )
    return _OnHub(repository, revision or None)


def _is_gguf(file: Path) -> bool:
    with file.open("rb") as stream:  # Ollama's files have no suffix.
        return file.suffix.lower() == ".gguf" or stream.read(4) == b"GGUF"


def _local(path: Path) -> Location:
    if cached := from_hub_cache(path.as_posix()):
        hub_id, commit = cached
        return Location(
            path, hub_id + path.as_posix().partition(f"/snapshots/{commit}")[2], hub_id, commit
        )
    return Location(path, without_controls(path.name))


def _download(
    model: _OnHub, with_code: bool, progress: Progress, *, with_weights: bool
) -> tuple[Path, int]:
    """The snapshot's folder, and the bytes of weights that it lacked."""
    repository, revision, file = model.repository, model.revision, model.file
    small: list[str] = []
    try:
        info = hub.model_info(
            repository, revision=revision, timeout=_HUB_TIMEOUT_SECONDS, files_metadata=True
        )
        listed = {sibling.rfilename: sibling for sibling in info.siblings or ()}
        if file:
            _require_listed(file, listed)
            folder, weights = _repository_folder(repository) / "snapshots" / str(info.sha), [file]
        else:
            if not is_adapter(listed):
                require_full_model(listed)
            small = [
                n for n in listed if _SMALL_FILE.fullmatch(n) or (with_code and n.endswith(".py"))
            ]
            # By the revision's own name, so that the cache can resolve that name offline.
            with _without_bars():
                folder = _fetch(repository, revision, small)
            weights = _weights(folder, listed)
        absent = [listed[n] for n in weights if n in listed and not (folder / n).exists()]
        size = sum(_bytes_to_fetch(model, sibling) for sibling in absent)
        _require_room(repository, size)
        if with_weights and absent:
            name = f"{repository}/{file}" if file else repository
            progress.say(f"Downloading {name}{f' ({decimal(size)})' * bool(size)}.")
        if with_weights and (absent or file):
            folder = _fetch(repository, revision if file else folder.name, weights)
        return folder, size
    except Fault:
        raise
    except Exception as error:  # The HTTP client's errors share no base class with the Hub's.
        _require_offered(model, error)
        if (copy := cached_folder(repository, revision, file)) and (file or _is_whole(copy, small)):
            progress.say(f"The Hub did not serve {repository}; using the copy in its cache.")
            return copy, 0
        raise Fault(_why_not_downloaded(model, error)) from error


@contextmanager
def _without_bars() -> Iterator[None]:
    """The Hub's own switch is no context manager in the oldest version that is allowed."""
    if hub.utils.are_progress_bars_disabled():
        yield
        return
    hub.utils.disable_progress_bars()
    try:
        yield
    finally:
        hub.utils.enable_progress_bars()


def _fetch(repository: str, revision: str | None, names: Collection[str]) -> Path:
    folder = Path(
        hub.snapshot_download(repository, revision=revision, allow_patterns=sorted(names))
    )
    # Where the Hub fails, that call may return what the cache holds. This one gives the cause.
    for name in names:
        if not (folder / name).exists():
            hub.hf_hub_download(repository, name, revision=folder.name)
    return folder


def _weights(folder: Path, names: Collection[str]) -> list[str]:
    return [adapter_weights(names)] if is_adapter(names) else choose_weight_files(folder, names)


def _is_whole(folder: Path, small: Collection[str]) -> bool:
    """The config is cached before the weights, so a download may have ended between them."""
    try:
        weights = _weights(folder, {file.name for file in folder.iterdir() if file.exists()})
    except Fault:
        return False
    return all((folder / name).exists() for name in (*small, *weights))


def _repository_folder(repository: str) -> Path:
    return (
        Path(hub.constants.HF_HUB_CACHE).expanduser() / f"models--{repository.replace('/', '--')}"
    )


def _bytes_to_fetch(model: _OnHub, sibling: Any) -> int:
    blobs = _repository_folder(model.repository) / "blobs"
    if sibling.lfs and (blobs / sibling.lfs.sha256).exists():  # From another revision.
        return 0
    if sibling.size is not None:
        return sibling.size
    # Some mirrors list no sizes.
    url = hub.hf_hub_url(model.repository, sibling.rfilename, revision=model.revision)
    return hub.get_hf_file_metadata(url, timeout=_HUB_TIMEOUT_SECONDS).size or 0


def _require_room(repository: str, size: int) -> None:
    home = _repository_folder(repository)
    free = shutil.disk_usage(nearest_existing(home)).free
    if size > free:
        raise Fault(
            f"needs a download of {decimal(size)}, and the disk of the Hub cache ({home.parent}) "
            f"has {decimal(free)} free. Free some space, or set HF_HUB_CACHE to a larger disk."
        )


def _require_offered(model: _OnHub, error: Exception) -> None:
    for one in causes(error):
        if isinstance(one, hub_errors.GatedRepoError):
            raise Fault(
                "is gated. Accept its terms on its Hub page, then sign in with `hf auth login` "
                "or set HF_TOKEN."
            ) from error
        if isinstance(one, hub_errors.RevisionNotFoundError):
            raise Fault(
                f"has no revision '{model.revision}' on the Hub. Give a branch, a tag or a commit "
                "after the @, or leave it out."
            ) from error
        if isinstance(one, hub_errors.RepositoryNotFoundError | hub_errors.HFValidationError):
            raise Fault(
                "is not a folder, and the Hub has no such model."
                f"{_nearest_model(model.repository)} Check the name; for a private model, sign in "
                "with `hf auth login`."
            ) from error


def _why_not_downloaded(model: _OnHub, error: Exception) -> str:
    repository, revision = model.repository, model.revision
    if fault := hub_fault(error):
        return f"could not be downloaded: {fault}.{_nearest_model(repository)}"
    if cached_folder(repository, revision, model.file):
        return (
            f"is only partly in the Hub cache, and the rest could not be downloaded "
            f"({cause(error)}). Repeat the command once the Hub can be reached."
        )
    if revision and cached_folder(repository, None, model.file):
        return (
            f"has no revision '{revision}' in the Hub cache, and the Hub did not serve one "
            f"({cause(error)}). Check the revision and the network."
        )
    return (
        f"is not a folder or in the Hub cache, and could not be downloaded ({cause(error)})."
        f"{_nearest_model(repository)} Check the name and the network, or give a folder."
    )


def _require_listed(file: str, names: Collection[str]) -> None:
    offered = [name for name in names if name.lower().endswith(".gguf")]
    if file not in offered:
        hint = did_you_mean(file, offered) or f" It has: {some_names(offered) or 'none'}."
        raise Fault(f"is not among the GGUF files of that Hub repository.{hint} Check the name.")
    if re.search(r"-\d{5}-of-(?!00001)\d{5}\.gguf$", file):
        raise Fault(
            "is one part of a split GGUF file. Download the parts, join them with "
            "`llama-gguf-split --merge FIRST_PART OUT.gguf`, and give that file."
        )


def cached_folder(repository: str, revision: str | None, file: str = "") -> Path | None:
    """The snapshot in the Hub cache that holds `file`, or else a config."""
    for name in [file] if file else ["config.json", "adapter_config.json"]:
        try:
            found = hub.try_to_load_from_cache(repository, name, revision=revision or None)
        except (OSError, ValueError):
            return None
        if isinstance(found, str):
            return Path(found).parents[name.count("/")]
    return None


def _subfolders(folder: Path) -> list[Path]:
    try:
        return [child for child in folder.iterdir() if os.path.isdir(child)]
    except (OSError, ValueError):
        return []


def _nearest_folder(path: Path) -> str:
    return did_you_mean(path.name, (folder.name for folder in _subfolders(path.parent)))


def _nearest_model(repository: str) -> str:
    cached = [
        folder.name.removeprefix("models--").replace("--", "/")
        for folder in _subfolders(Path(hub.constants.HF_HUB_CACHE))
        if folder.name.startswith("models--")
    ]
    known = {*cached, *map(str, _subfolders(Path()))}
    return did_you_mean(repository, known - {repository})
