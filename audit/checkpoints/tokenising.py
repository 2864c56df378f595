"""Loading a checkpoint's tokenizer, and making sure that it works."""

import json
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer

from audit.checkpoints.weight_files import read_json, require_real_file
from audit.checkpoints.wording import Fault, cause
from audit.files import digest

_VOCABULARY_FILES = ("tokenizer.json", "vocab.*", "*.model", "*.tiktoken", "tekken.json")
_FIX = "Copy the tokenizer files from the model that it was made from."
_ROUND_TRIP = "the answer to the question is that"
# Spaces, digits, contractions, line ends and other scripts are where tokenizers differ.
_PROBES = (
    "Hello world, it's 12345.67 o'clock!  DON'T stop.",
    " Question:\n\n\tdef f(x):\r\n    return x**2\nAnswer: ",
    "naïve cafe\u0301 Привет 你好，世界 مرحبا ﬁ 🙂",
)


def vocabulary_files(folder: Path) -> list[Path]:
    return [file for pattern in _VOCABULARY_FILES for file in folder.glob(pattern)]


def load_tokenizer(folder: Path, config: Any, *, trust_remote_code: bool) -> Any:
    files = vocabulary_files(folder)
    fast = folder / "tokenizer.json"
    for file in [fast] if fast in files else files:
        require_real_file(file)
    settings_file = folder / "tokenizer_config.json"
    settings = read_json(settings_file) if settings_file.exists() else {}
    try:
        tokenizer = AutoTokenizer.from_pretrained(
            folder, config=config, trust_remote_code=trust_remote_code
        )
        returned = tokenizer.decode(tokenizer.encode(_ROUND_TRIP, add_special_tokens=False))
    except Exception as error:  # The tokenizers library raises plain Exception.
        if settings.get("auto_map") and not trust_remote_code:
            raise Fault(
                "has a tokenizer that needs its own code. Read that code, and if you trust it, "
                "pass --trust-remote-code."
            ) from error
        problem = f"a tokenizer that does not load ({cause(error)})"
        raise Fault(f"has {problem if files else 'no tokenizer files'}. {_FIX}") from error
    if returned.split() != _ROUND_TRIP.split():
        if not files:
            raise Fault(f"has no tokenizer files. {_FIX}")
        raise Fault(
            f"has a broken tokenizer: {_ROUND_TRIP!r} fails the round trip and comes back as "
            f"{returned[:80]!r}. Check tokenizer_class in tokenizer_config.json. {_FIX}"
        )
    # A multimodal model's tokenizer may still hold the template of its original text model.
    multimodal = config.get_text_config() is not config
    outdated = multimodal and not (folder / "chat_template.jinja").exists()
    if outdated or not tokenizer.chat_template:
        tokenizer.chat_template = _processor_template(folder) or tokenizer.chat_template
    return tokenizer


def _processor_template(folder: Path) -> str | None:
    for file in (folder / "chat_template.json", folder / "processor_config.json"):
        template = read_json(file).get("chat_template") if file.exists() else None
        if isinstance(template, str):
            return template
    return None


def ordinary_size(tokenizer: Any) -> int:
    """Rows that plain text can reach. Healthy models do list added tokens past their last row."""
    added = tokenizer.get_added_vocab()
    return 1 + max(
        (i for token, i in tokenizer.get_vocab().items() if token not in added), default=0
    )


def require_fit(tokenizer: Any, rows: int) -> None:
    if (needed := ordinary_size(tokenizer)) > rows:
        raise Fault(f"has a tokenizer of {needed:,} tokens but embeddings for {rows:,}. {_FIX}")


def behaviour(tokenizer: Any) -> list[list[int]]:
    """How it splits text, which unlike its files does not change when it is saved again."""
    return [list(tokenizer.encode(text)) for text in _PROBES]


def rules(tokenizer: Any) -> dict[str, Any]:
    core = getattr(tokenizer, "backend_tokenizer", None)
    state = json.loads(core.to_str()) if core else {"vocabulary": tokenizer.get_vocab()}
    # Each call sets these two anew.
    return {key: value for key, value in state.items() if key not in ("padding", "truncation")}


def meanings(tokenizer: Any) -> dict[int, str]:
    """Each id's text, spelled alike before and after conversion to GGUF."""
    return {i: token.replace("\u2581", " ") for token, i in tokenizer.get_vocab().items()}


def merges_agree(first: Any, second: Any) -> bool:
    """A GGUF file keeps the merges of a byte-level tokenizer only. Others' are worked out anew."""
    ours, theirs = (rules(each).get("model", {}) for each in (first, second))
    return bool(ours.get("byte_fallback")) or ours.get("merges") == theirs.get("merges")


def tokenizer_fingerprint(tokenizer: Any, end_tokens: frozenset[int]) -> str:
    special = {name: str(token) for name, token in tokenizer.special_tokens_map.items()}
    return digest(
        rules(tokenizer), behaviour(tokenizer), special, tokenizer.chat_template, sorted(end_tokens)
    )
