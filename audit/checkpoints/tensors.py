"""Reading stored tensors, and the one pass that hashes them and looks for NaN."""

import functools
import json
import math
import pickle
import threading
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import xxhash
from safetensors import SafetensorError, safe_open
from transformers.modeling_utils import str_to_torch_dtype

from audit.checkpoints.hashing import hash_each
from audit.checkpoints.weight_files import require_real_file
from audit.checkpoints.wording import Fault, cause, plain_name, some_names
from audit.progress import Progress

_BLOCK_BYTES = 1 << 20  # Stays in the processor's cache between the hash and the check.
# The bits of the smallest magnitude that is not finite. Every larger one is a NaN.
_NOT_FINITE = {
    torch.float64: 0x7FF0 << 48,
    torch.float32: 0x7F80 << 16,
    torch.bfloat16: 0x7F80,
    torch.float16: 0x7C00,
    torch.float8_e5m2: 0x7C,
    torch.float8_e4m3fn: 0x7F,
}


@dataclass(frozen=True, slots=True)
class StoredTensor:
    shape: tuple[int, ...]
    dtype: torch.dtype
    read: Callable[[], torch.Tensor]
    span: tuple[Path, int, int] | None = None  # File, offset and length, where bytes lie plain.

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, slots=True)
class Scan:
    digest: str
    has_infinity: bool  # Or NaN.
    has_nan: bool


def list_tensors(files: Sequence[Path]) -> dict[str, StoredTensor]:
    tensors: dict[str, StoredTensor] = {}
    for file in files:
        require_real_file(file)
        found = _in_safetensors(file) if file.suffix == ".safetensors" else _in_pickle(file)
        if twice := found.keys() & tensors.keys():
            raise Fault(
                f"holds {some_names(twice)} both in {plain_name(file.name)} and in another shard, "
                "as when two saves are mixed. Save the model again, to an empty folder."
            )
        tensors |= found
    return tensors


def _damaged(file: Path, error: Exception) -> Fault:
    return Fault(
        f"has a cut-short or damaged file, {plain_name(file.name)} ({cause(error)}). "
        "Download, copy or save it again."
    )


def _in_safetensors(file: Path) -> dict[str, StoredTensor]:
    try:
        with safe_open(file, framework="numpy"):  # Checks the header against the file's length.
            pass
    except SafetensorError as error:
        raise _damaged(file, error) from error
    # The library reads through a memory map, which would keep the whole model resident.
    with file.open("rb") as stream:
        header = json.loads(stream.read(int.from_bytes(stream.read(8), "little")))
        start = stream.tell()
    header.pop("__metadata__", None)
    tensors = {}
    for name, entry in header.items():
        first, last = entry["data_offsets"]
        span = (file, start + first, last - first)
        dtype = str_to_torch_dtype.get(entry["dtype"], torch.uint8)
        shape = tuple(entry["shape"]) if entry["dtype"] in str_to_torch_dtype else (last - first,)
        read = functools.partial(_read_span, span, shape, dtype)
        tensors[name] = StoredTensor(shape, dtype, read, span)
    return tensors


def _read_span(
    span: tuple[Path, int, int], shape: tuple[int, ...], dtype: torch.dtype
) -> torch.Tensor:
    file, offset, length = span
    if not length:
        return torch.empty(shape, dtype=dtype)
    content = np.fromfile(file, np.uint8, count=length, offset=offset)
    return torch.from_numpy(content).view(dtype).reshape(shape)


_unpickling = threading.Lock()


@functools.lru_cache(maxsize=2)  # One shard of each side.
def _unpickled(file: Path) -> dict[str, torch.Tensor]:
    try:
        mmap = zipfile.is_zipfile(file)
        content = torch.load(file, map_location="cpu", weights_only=True, mmap=mmap)
    except pickle.UnpicklingError as error:
        raise Fault(
            f"has a file, {plain_name(file.name)}, that is damaged or holds more than tensors. "
            "Pickles are read only in weights-only mode, since they can run code. "
            "Get the weights as safetensors."
        ) from error
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise _damaged(file, error) from error
    if not isinstance(content, dict):
        raise _damaged(file, ValueError("it is not a table of tensors"))
    return {str(name): value for name, value in content.items() if torch.is_tensor(value)}


def release_pickles() -> None:
    _unpickled.cache_clear()


def _read_pickled(file: Path, name: str) -> torch.Tensor:
    with _unpickling:
        return _unpickled(file)[name].detach()


def _in_pickle(file: Path) -> dict[str, StoredTensor]:
    return {
        name: StoredTensor(
            tuple(tensor.shape), tensor.dtype, functools.partial(_read_pickled, file, name)
        )
        for name, tensor in _unpickled(file).items()
    }


def scan_all(
    tensors: Mapping[str, StoredTensor], title: str, progress: Progress
) -> dict[str, Scan]:
    return hash_each(scan, tensors, title, progress)


def scan(tensor: StoredTensor) -> Scan:
    hasher = xxhash.xxh3_128(f"{tensor.dtype}{tensor.shape}".encode())
    limit, width, peak = _NOT_FINITE.get(tensor.dtype), tensor.dtype.itemsize, 0
    for block in _blocks(tensor):
        hasher.update(block.data)
        if limit:
            # As integers, floats order by magnitude. The signed maximum finds the largest
            # positive one and the unsigned the largest negative one, with no temporary array.
            positive = int(block.view(f"<i{width}").max())
            negative = int(block.view(f"<u{width}").max()) - (1 << 8 * width - 1)
            peak = max(peak, positive, negative)
    if not limit or peak < limit:
        return Scan(hasher.hexdigest(), False, False)
    return Scan(hasher.hexdigest(), True, peak > limit or tensor.dtype == torch.float8_e4m3fn)


def _blocks(tensor: StoredTensor) -> Iterator[np.ndarray]:
    if tensor.span is None:
        if tensor.size:
            content = tensor.read().contiguous().reshape(-1).view(torch.uint8)
            yield from (block.cpu().numpy() for block in content.split(16 * _BLOCK_BYTES))
        return
    file, offset, length = tensor.span
    buffer = np.empty(min(length, _BLOCK_BYTES), np.uint8)
    with file.open("rb") as stream:
        stream.seek(offset)
        for done in range(0, length, _BLOCK_BYTES):
            block = buffer[: length - done]
            if stream.readinto(block.data) != len(block):
                raise _damaged(file, EOFError("it shrank while it was read"))
            yield block
