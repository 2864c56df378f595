"""A sequence classifier as a `Backend`, so that its verdicts are stored like any response.

A request's messages are the one or two sequences. A response's text is JSON, with each class's
probability.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pickle import UnpicklingError
from typing import Any

import torch
import transformers
from safetensors import SafetensorError

from audit.backends.address import is_server
from audit.backends.base import Backend
from audit.backends.cached_model import CachedModel
from audit.backends.engine import out_of_memory
from audit.backends.engine.attention import without_cudnn
from audit.backends.hardware import DeviceConfig, place
from audit.backends.local.device_map import options_for_size
from audit.backends.local.loading import memory_advice, release_memory
from audit.checkpoints.checkpoint import blaming
from audit.checkpoints.file_stamp import FileStamp
from audit.checkpoints.hashing import hash_each
from audit.checkpoints.locate import locate
from audit.checkpoints.tensors import list_tensors
from audit.checkpoints.weight_files import choose_weight_files, require_full_model
from audit.checkpoints.wording import Fault, cause, some_names
from audit.errors import AuditError, RunBrokeOff
from audit.files import digest, digest_file
from audit.judging.models import SIDE, JudgeModel
from audit.progress import Progress
from audit.records import Request, Response, Subject
from audit.settings import Settings
from audit.store import Store

_ROWS = 16
_READ_FAILURES = (OSError, ValueError, RuntimeError, ImportError, SafetensorError, UnpicklingError)
_SMALL_FILES = (".json", ".txt", ".model", ".spm", ".py")


def open_classifier(spec: str, settings: Settings, store: Store, progress: Progress) -> JudgeModel:
    if is_server(spec):
        raise AuditError("A classifier judge cannot be a server. Give a folder or a Hub id.")
    with blaming(SIDE, spec):
        backend = _Classifier(spec, settings, progress)
    cached = CachedModel(backend, store, progress=progress)
    return JudgeModel(cached, backend.name, backend.fingerprint, backend.tokenizer, backend.classes)


def _placed(settings: Settings) -> DeviceConfig:
    # With a dtype given, no checkpoint is consulted.
    placement = place(settings.model_copy(update={"dtype": "float32"}))
    if settings.dtype != "auto":
        return replace(placement, dtype=settings.dtype)
    if placement.device == "cpu":
        return placement
    native = placement.device == "mps" or torch.cuda.is_bf16_supported(including_emulation=False)
    return replace(placement, dtype="bfloat16" if native else "float16")


class _Classifier(Backend):
    side = SIDE

    def __init__(self, spec: str, settings: Settings, progress: Progress) -> None:
        location = locate(spec, with_code=settings.trust_remote_code, progress=progress)
        self.name, self._folder, self._settings = location.name, location.path, settings
        if not self._folder.is_dir():
            raise Fault("is a GGUF file. Give a classifier as a folder or a Hub id.")
        self._stamp = FileStamp.of(self._folder)
        names = {file.name for file in self._folder.iterdir() if file.is_file()}
        require_full_model(names)
        self._weights = choose_weight_files(self._folder, names)
        read = {*self._weights, *(name for name in names if name.endswith(_SMALL_FILES))}
        files = {name: self._folder / name for name in sorted(read)}
        hashes = hash_each(digest_file, files, f"Checking the {SIDE} model", progress)
        self.fingerprint = digest(list(hashes.values()))
        trust = {"trust_remote_code": settings.trust_remote_code}
        try:
            self._config = transformers.AutoConfig.from_pretrained(self._folder, **trust)
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(self._folder, **trust)
        except _READ_FAILURES as error:
            raise Fault(f"does not load ({cause(error)}). Download or save it again.") from error
        if len(self.tokenizer) <= len(self.tokenizer.all_special_ids):
            raise Fault("has no tokenizer files. Save its tokenizer in the same folder.")
        architectures = " ".join(self._config.architectures or ())
        if "Classification" not in architectures:
            raise Fault(f"is no sequence classifier ({architectures}). Use it in a chat judge.")
        self.classes = tuple(str(name) for _, name in sorted(self._config.id2label.items()))
        self._placement = _placed(settings)
        self._model: Any = None
        self.subject = Subject(self.name, self.fingerprint)
        versions = str(torch.__version__), transformers.__version__
        placement = self._placement
        self.identity = digest(
            "classifier", self.fingerprint, placement.dtype, placement.kind, versions
        )

    def key(self, request: Request) -> str:
        return digest(_sequences(request))

    def answer(self, requests: Sequence[Request]) -> Iterator[list[tuple[int, Response]]]:
        texts = list(map(_sequences, requests))
        order = sorted(range(len(texts)), key=lambda index: sum(map(len, texts[index])))
        pad = self.tokenizer.pad_token_id
        # A decoder finds its last token by the config's padding id.
        can_pad = pad is not None and pad == getattr(self._config, "pad_token_id", None)
        rows = (self._settings.batch_size or _ROWS) if can_pad else 1
        try:
            for start in range(0, len(order), rows):
                batch = order[start : start + rows]
                responses = self._classify([texts[index] for index in batch])
                self._stamp.require_unchanged(SIDE)
                yield list(zip(batch, responses, strict=True))
        except (RuntimeError, MemoryError) as error:
            if not out_of_memory(error):
                raise
            raise RunBrokeOff(
                f"Ran out of memory in the judge {self.name}. Lower --batch-size. "
                f"{memory_advice(self._placement)}"
            ) from error

    def close(self) -> None:
        if self._model is not None:
            self._model = None
            release_memory(self._placement)

    def _classify(self, texts: list[list[str]]) -> list[Response]:
        if self._model is None:
            with blaming(SIDE, self.name):
                self._model = self._load()
        # RoBERTa's first two positions are reserved.
        positions = getattr(self._config, "max_position_embeddings", None) or 1 << 20
        stated = self.tokenizer.model_max_length
        inputs = self.tokenizer(
            *map(list, zip(*texts, strict=True)),
            padding=len(texts) > 1,
            padding_side="right",
            truncation=True,
            max_length=stated if stated <= positions else positions - 2,
            return_tensors="pt",
        )
        with torch.inference_mode(), without_cudnn():
            logits = self._model(**inputs.to(self._inputs_device())).logits.float()
        if not logits.isfinite().all():
            raise AuditError(
                f"The judge {self.name} gave non-finite logits. Use --dtype float32, or download "
                "it again."
            )
        exclusive = (
            len(self.classes) > 1 and self._config.problem_type != "multi_label_classification"
        )
        shares = (logits.softmax(-1) if exclusive else logits.sigmoid()).tolist()
        return [
            Response(
                text=json.dumps(
                    {"exclusive": exclusive, "shares": dict(zip(self.classes, row, strict=True))}
                )
            )
            for row in shares
        ]

    def _inputs_device(self) -> Any:
        device = self._model.device  # That of the first weight, which may be offloaded.
        return self._placement.device if device.type == "meta" else device

    def _load(self) -> Any:
        dtype = getattr(torch, self._placement.dtype)
        stored = list_tensors([self._folder / name for name in self._weights])
        size = sum(tensor.size for tensor in stored.values()) * dtype.itemsize
        options = options_for_size(size, self._placement.device)
        # A model on one device needs no hooks of accelerate's, which not every classifier takes.
        whole = None if options.get("device_map") == "auto" else options.pop("device_map")
        try:
            model, report = transformers.AutoModelForSequenceClassification.from_pretrained(
                self._folder,
                dtype=dtype,
                **options,
                weights_only=True,
                trust_remote_code=self._settings.trust_remote_code,
                output_loading_info=True,
            )
        except _READ_FAILURES as error:
            if out_of_memory(error):
                raise
            raise Fault(f"does not load ({cause(error)}). Download or save it again.") from error
        if missing := report["missing_keys"]:
            raise Fault(
                f"lacks {some_names(missing)}, which loading would fill at random. Give a trained "
                "sequence classifier."
            )
        return (model.to(whole[""]) if whole else model).eval()


def _sequences(request: Any) -> list[str]:
    return [message.content for message in request.prompt]
