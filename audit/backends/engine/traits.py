"""What a model's configuration and signature tell the engine."""

import inspect
import re
import sys
from typing import Any

import torch
from transformers import PreTrainedModel

_CACHE_ARGUMENTS = ("cache", "past_key_values", "cache_params", "state")
_ATTENTION_LAYERS = {"full_attention", "sliding_attention", "chunked_attention"}
# Settings that name a length past which attention behaves differently.
_HORIZON = re.compile(r"window(_size)?$|attention_chunk_size|floor_scale|index_topk")


class Traits:
    def __init__(self, model: Any) -> None:
        # Adapters and compiled models wrap the model whose signature counts.
        inner = next((part for part in model.modules() if isinstance(part, PreTrainedModel)), model)
        self.config = inner.config.get_text_config(decoder=True)
        self.settings = settings = self.config.to_dict()
        self.arguments = set(inspect.signature(type(inner).forward).parameters)
        self.cache_argument = next((n for n in _CACHE_ARGUMENTS if n in self.arguments), None)

        embedding = inner.get_input_embeddings().weight
        placed = {weight.device for weight in model.parameters()}
        meta = torch.device("meta")
        offloaded = (weight.nbytes for weight in model.parameters() if weight.is_meta)
        self.visiting_bytes = max(offloaded, default=0)  # An offloaded weight, while it is used.
        self.quantized = getattr(inner, "hf_quantizer", None) is not None
        hooks = (getattr(part, "_hf_hook", None) for part in model.modules())
        targets: set[Any] = {getattr(hook, "execution_device", None) for hook in hooks} - {None}
        devices = sorted((placed | {torch.device(t) for t in targets}) - {meta}, key=str)
        self.devices = [device for device in devices if device.type != "cpu"] or devices
        self.device = embedding.device if embedding.device in self.devices else self.devices[0]
        self.dtype = inner.dtype
        self.full_precision = (
            self.dtype == torch.float32
            and not self.quantized
            and not torch.is_autocast_enabled(self.device.type)
        )
        self.vocabulary, width = embedding.shape

        kinds = set(getattr(self.config, "layer_types", None) or ())
        stateful = getattr(inner, "_is_stateful", False)
        # A hybrid's class also serves models that have attention in every layer.
        self.recurrent = bool(kinds - _ATTENTION_LAYERS) if kinds else stateful
        self.standard_attention = (
            getattr(inner, "_supports_attention_backend", False)
            # Llama 4 scales queries by their place in the input, whatever their position.
            and not settings.get("attn_temperature_tuning")
        )
        self.packable = self.standard_attention and not self.recurrent
        self.horizons = sorted(
            value
            for name, value in settings.items()
            if _HORIZON.search(name) and type(value) is int
        )
        self.positions = self._size("max_position_embeddings", sys.maxsize)
        self.rope_switch, self.rope_dynamic = self._rope_switch()

        heads = self._size("num_attention_heads", 1)
        key_heads = self._size("num_key_value_heads", heads)
        key_width = key_heads * self._size("head_dim", width // heads)
        self.query_groups = max(heads // key_heads, 1)
        self.folds = (
            self.device.type in ("cpu", "cuda")
            and self.standard_attention
            and self.query_groups > 1
            and self.config._attn_implementation == "sdpa"
        )
        layers = self._size("num_hidden_layers", 1)
        self.cache_bytes = 2 * layers * key_width * self.dtype.itemsize
        self.working_bytes = 4 * (8 * width + 4 * self._size("intermediate_size", 4 * width))

    def regime(self, length: int) -> int:
        """Rows may meet in a pass or a cache only within one regime. 0 is the ordinary one.

        LongRoPE and dynamic RoPE choose the frequencies of all positions from the largest.
        """
        if length <= self.rope_switch:
            return 0
        return length if self.rope_dynamic else 1

    def _size(self, name: str, default: int) -> int:
        value = self.settings.get(self.config.attribute_map.get(name, name))
        return value if type(value) is int and value > 0 else default

    def _rope_switch(self) -> tuple[int, bool]:
        rope = self.settings.get("rope_parameters") or self.settings.get("rope_scaling") or {}
        switches, dynamic = set(), False
        for table in [rope, *(value for value in rope.values() if isinstance(value, dict))]:
            kind = str(table.get("rope_type") or table.get("type"))
            if "dynamic" in kind:
                switches.add(self.positions)
                dynamic = True
            elif kind in ("longrope", "su"):
                name = "original_max_position_embeddings"
                switches.add(table.get(name) or self._size(name, self.positions))
        return min(switches, default=sys.maxsize), dynamic or len(switches) > 1
