"""What the logs say of a model and how it was run, without its paths and keys."""

import re
from collections.abc import Iterable

from audit.extras.compare.logs import Logs, ResultsFile
from audit.names import HUB_ID, from_hub_cache, last_part
from audit.records import Subject

_WORD = re.compile(r"[\w.+-]{1,40}")
_QUANTISING = ("load_in_4bit", "load_in_8bit", "gguf_file", "autogptq", "gptqmodel")


def subject_of(logs: Logs, hub_id: str | None, fingerprint: str) -> Subject:
    run = logs.runs[0]
    config, logged = run.config, run.model_name or ""
    key = next((key for key in ("peft", "delta") if config.model_args.get(key)), "model")
    # `a/b` may as well be a relative path. A commit shows that the Hub knew it.
    commit = getattr(config, f"{key}_sha") or None
    own_id = logged if commit and HUB_ID.fullmatch(logged) else None
    if cached := from_hub_cache(logged):
        own_id = cached[0]
    parameters = config.model_num_parameters or 0
    return Subject(
        name=hub_id or own_id or _last_part(logged) or logs.role,
        fingerprint=f"lm-eval-answers:{fingerprint}",
        kind="lm-eval-log",
        hub_id=hub_id or own_id,
        revision=commit if own_id and hub_id in (None, own_id) else None,
        parameters=parameters if parameters > 0 else None,
        precision=joined(map(precision, logs.runs)) or None,
    )


def _last_part(name: str) -> str:
    # An address loses its host, which may carry a password, and its query, which may be a key.
    path = re.sub(r"^\w+://[^/]*", "", re.split(r"[?#]", name)[0])
    return last_part(path).strip(".")


def word(value: object) -> str:
    """A setting that should be a plain word or number, or nothing if it is anything else."""
    return str(value) if value is not None and _WORD.fullmatch(str(value)) else ""


def precision(run: ResultsFile) -> str:
    arguments = run.config.model_args
    dtype = word(run.config.model_dtype or arguments.get("dtype")).removeprefix("torch.")
    dtype = {"half": "float16", "float": "float32", "auto": ""}.get(dtype, dtype)
    quantised = [name for name in _QUANTISING if is_set(arguments.get(name))]
    return " ".join(filter(None, [dtype, word(arguments.get("quantization")), *quantised]))


def is_set(argument: object) -> bool:
    return str(argument).lower() not in ("none", "false", "0", "")


def joined(values: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(filter(None, values)))
