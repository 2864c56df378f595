"""The server programs that accept a request and do something else than it says."""

import re
from contextlib import suppress
from enum import Enum

from audit.backends.server.client import Client, Failure
from audit.backends.server.shapes import Info, Version


class Program(Enum):
    TGI = "Text Generation Inference"
    OLLAMA = "Ollama"
    LLAMA_CPP = "llama.cpp"


_FINGERPRINTS = {
    Program.TGI: r"\d+\.\d+\.\d+(-dev\d*)?-(native|sha-\w+)",
    Program.OLLAMA: r"fp_ollama",
    Program.LLAMA_CPP: r"b\d+-\w+",
}
# Their chat routes have no field for `top_k` or `chat_template_kwargs`, and drop both unread.
DROP_EXTRAS = (Program.TGI, Program.OLLAMA)


def identify(client: Client, fingerprint: object) -> Program | None:
    """By a reply's `system_fingerprint`, which passes a proxy, or by the program's own route."""
    for program, pattern in _FINGERPRINTS.items():
        if re.fullmatch(pattern, str(fingerprint)):
            return program
    root = client.address.root
    with suppress(Failure):
        if client.ask_once(f"{root}/info", None, Info).router.startswith("text-generation"):
            return Program.TGI
    with suppress(Failure):
        client.ask_once(f"{root}/api/version", None, Version)
        return Program.OLLAMA
    return None
