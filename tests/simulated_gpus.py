"""CUDA devices for a machine that has none: `with simulated_gpus(2) as gpus:`.

Every tensor stays on the CPU. Its storage carries a label that says which GPU it is on, so views
and parameters inherit it. A torch function mode keeps the labels and applies CUDA's rule on mixing
devices. It says nothing about speed, kernels, rounding or CUDA's random generators. Memory is
counted, but never runs out.
"""

import contextlib
import importlib
import threading
from types import SimpleNamespace

import pytest
import torch

GiB = 2**30
_CPU = torch.device("cpu")
_MOVES = {"to", "cpu", "cuda", "type_as"}
_CROSSING = {"copy_", "__set__", "_has_compatible_shallow_copy_type"}  # These take two devices.
_EMBEDDINGS = ("embed_tokens", "embeddings")


@contextlib.contextmanager
def simulated_gpus(count, memory=80 * GiB, spread=False):
    """`count` GPUs with `memory` bytes free on each, or with a list of each one's bytes.

    With `spread`, `from_pretrained` cuts every model evenly over them. Build checkpoints before.
    """
    import accelerate.big_modeling
    from transformers import modeling_utils

    with contextlib.suppress(ImportError):
        importlib.import_module("bitsandbytes")  # On import it would look for CUDA's libraries.
    gpus = GPUs(memory if isinstance(memory, list) else [memory] * count)

    def run(thread, usual=threading.Thread.run):  # A mode holds for one thread.
        with gpus:
            usual(thread)

    try:
        with pytest.MonkeyPatch.context() as patch, gpus:
            patch.setenv("USE_HUB_KERNELS", "NO")
            patch.setenv("HF_DEACTIVATE_ASYNC_LOAD", "1")
            patch.setattr(threading.Thread, "run", run)
            patch.setattr(accelerate.big_modeling, "check_cuda_p2p_ib_support", lambda: True)
            if spread:
                patch.setattr(modeling_utils, "_get_device_map", lambda m, *_: even_map(m, count))
            _answer_for_cuda(patch, gpus)
            _forget_what_was_found()
            yield gpus
    finally:
        gpus.ended = True
        _forget_what_was_found()


def even_map(model, count):
    """A device map that cuts the layers evenly over `count` GPUs."""
    stem, body = next(iter(model.named_children()))
    names, last = [name for name, _ in body.named_children() if name != "layers"], count - 1
    parts = {f"{stem}.{name}": 0 if name in _EMBEDDINGS else last for name in names}
    depth = len(body.layers)
    parts |= {f"{stem}.layers.{number}": number * count // depth for number in range(depth)}
    return parts | {"lm_head": 0 if model.config.tie_word_embeddings else last}


class GPUs(torch.overrides.TorchFunctionMode):
    def __init__(self, memory):
        self.memory, self.current, self.ended = memory, 0, False
        self.used, self.peak = [0] * len(memory), [0] * len(memory)
        self.cached = [0] * len(memory)  # Bytes that torch has reserved and not allocated.
        self.passes = []  # For each call of an embedding: the shape of its ids, and its dtype.
        self.worked = set()  # Where linear layers ran: GPU indices, and None for the CPU.
        self.attention = []  # For each call: its queries' and keys' shapes, and if cuDNN may run.

    def index(self, device):
        """The GPU that a device argument names, or None."""
        if isinstance(device, int):
            return device
        device = torch.device("cuda" if device is None else device)
        if device.type != "cuda":
            return None
        return self.current if device.index is None else device.index

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = getattr(func, "__name__", ""), dict(kwargs or {})
        if self.ended:  # A thread may outlive the simulation.
            return func(*args, **kwargs)
        if func is torch.device:
            return func("cuda", *args) if args and type(args[0]) is int else func(*args, **kwargs)
        if name == "__get__":
            asked = getattr(func.__self__, "__name__", "")
            if asked not in ("device", "is_cuda", "is_cpu") or (gpu := _gpu_of(args[0])) is None:
                return func(*args)
            return torch.device("cuda", gpu) if asked == "device" else asked == "is_cuda"
        if name in _MOVES:
            return self._move(name, *args, **kwargs)
        if name == "_parse_to":
            return func(*[f"cuda:{one}" if type(one) is int else one for one in args], **kwargs)
        if name in _CROSSING:
            return func(*args, **kwargs)
        if name == "pin_memory":
            return args[0]
        kwargs.pop("pin_memory", None)
        if kwargs.get("device") is None:
            # A deep copy's memo holds other copies.
            gpu = _common_gpu(name, args, args[0] if name == "__deepcopy__" else (args, kwargs))
        elif (gpu := self.index(kwargs["device"])) is not None:
            kwargs["device"] = _CPU
            if name in ("as_tensor", "asarray"):  # Else it would share its argument's storage.
                return self._move("to", func(*args, **kwargs), gpu)
        if gpu is not None and name in ("numpy", "__array__"):
            raise TypeError(f"A tensor on cuda:{gpu} was read as a NumPy array.")
        if name == "embedding":
            self.passes.append((*args[0].shape, args[1].dtype))
        if name == "linear":
            self.worked.add(gpu)
        if name == "scaled_dot_product_attention":
            self.attention.append(
                (args[0].shape, args[1].shape, torch.backends.cuda.cudnn_sdp_enabled())
            )
        return self._labelled(func(*args, **kwargs), gpu)

    def _move(self, name, tensor, *args, device=None, dtype=None, copy=False, **_):
        for one in args:
            if isinstance(one, torch.Tensor):
                device, dtype = _place_of(one), one.dtype
            elif isinstance(one, torch.dtype):
                dtype = one
            elif one is not None and not isinstance(one, bool):
                device = one
        if device is None:
            device = name if name in ("cpu", "cuda") else _place_of(tensor)
        gpu = self.index(device)
        copy = copy or gpu != _gpu_of(tensor)
        moved = torch.Tensor.to(tensor, device if gpu is None else _CPU, dtype, copy=copy)
        return self._labelled(moved, gpu)

    def _labelled(self, output, gpu):
        for tensor in () if gpu is None else _tensors(output):
            if _gpu_of(tensor) is None and not tensor.is_meta:
                storage = tensor.untyped_storage()
                storage.label = _Label(self, gpu, storage.nbytes())
        return output


class _Label:
    """Lives as long as its storage, and counts against its GPU for that long."""

    def __init__(self, gpus, index, size):
        self.used, self.index, self.size = gpus.used, index, size
        self.used[index] += size
        gpus.peak[index] = max(gpus.peak[index], self.used[index])

    def __del__(self):
        self.used[self.index] -= self.size


def _gpu_of(tensor):
    label = getattr(tensor.untyped_storage(), "label", None)
    return label and label.index


def _place_of(tensor):
    return tensor.device if (gpu := _gpu_of(tensor)) is None else gpu


def _tensors(value):
    if isinstance(value, torch.Tensor):
        return [value]
    if isinstance(value, dict):
        value = list(value.values())
    return [t for part in value for t in _tensors(part)] if isinstance(value, list | tuple) else []


def _common_gpu(name, args, operands):
    """One device for all. As on CUDA, indices and 0-dim tensors may also be on the CPU."""
    inputs = _tensors(operands)
    if name in ("__getitem__", "__setitem__"):
        indices = [one for one in _tensors(args[1]) if one.ndim]
        values = _tensors(args[2:]) if indices else []  # Writing to a slice is a copy.
        inputs = [args[0], *(one for one in indices if _gpu_of(one) is not None), *values]
    placed = ((_gpu_of(one), one) for one in inputs)
    places = {gpu for gpu, one in placed if gpu is not None or (one.ndim and not one.is_meta)}
    if len(places) > 1:
        names = sorted("cpu" if place is None else f"cuda:{place}" for place in places)
        raise RuntimeError(f"{name} got tensors on {' and '.join(names)}")
    return next(iter(places), None)


def _answer_for_cuda(patch, gpus):
    def always(value):
        return lambda *_, **__: value

    def each(answer):
        return lambda device=None: answer(gpus.index(device))

    total = max(80 * GiB, *gpus.memory)
    card = SimpleNamespace(
        name="Simulated GPU",
        total_memory=total,
        major=9,
        minor=0,
        memory_clock_rate=2_619_000,
        memory_bus_width=5120,
        multi_processor_count=132,
    )
    room = each(lambda gpu: (max(gpus.memory[gpu] - gpus.used[gpu] - gpus.cached[gpu], 0), total))
    select = each(lambda gpu: setattr(gpus, "current", gpu))
    both = {
        "is_available": always(True),
        "device_count": always(len(gpus.memory)),
        "synchronize": always(None),
        "empty_cache": always(None),
        "memory_allocated": each(lambda gpu: gpus.used[gpu]),
        "memory_reserved": each(lambda gpu: gpus.used[gpu] + gpus.cached[gpu]),
        "max_memory_allocated": each(lambda gpu: gpus.peak[gpu]),
        "reset_peak_memory_stats": each(lambda gpu: gpus.peak.__setitem__(gpu, gpus.used[gpu])),
    }
    cuda = both | {
        "init": always(None),
        "mem_get_info": room,
        "current_device": lambda: gpus.current,
        "set_device": select,
        "get_device_properties": always(card),
        "get_device_name": always(card.name),
        "get_device_capability": always((9, 0)),
        "is_bf16_supported": always(True),
        "is_current_stream_capturing": always(False),
    }
    accelerator = both | {
        "current_accelerator": always(torch.device("cuda")),
        "get_memory_info": room,
        "current_device_index": lambda: gpus.current,
        "set_device_index": select,
    }
    for owner, answers in (
        (torch.cuda, cuda),
        (torch.cuda.device, dict.fromkeys(["__enter__", "__exit__"], always(None))),
        (torch.accelerator, accelerator),
        (torch._C, {"_get_accelerator": always(torch.device("cuda"))}),
    ):
        for name, answer in answers.items():
            patch.setattr(owner, name, answer, raising=False)


def _forget_what_was_found():
    """torch and transformers remember whether there is a GPU."""
    from transformers.utils import import_utils

    for answer in (torch.get_device_module, *vars(import_utils).values()):
        if hasattr(answer, "cache_clear"):
            answer.cache_clear()
