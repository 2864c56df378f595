"""Where a server is, which of its models is meant, and the key that belongs to it."""

import os
import re
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from audit.errors import AuditError
from audit.names import last_part
from audit.phrases import without_controls

FORM = "http://HOST:PORT/v1#MODEL"
_PORTS = {"http": 80, "https": 443}
_HUB_HOSTS = ("huggingface.co", "www.huggingface.co", "hf.co")


@dataclass(frozen=True)
class Address:
    base: str  # Up to and including `/v1`.
    model: str  # Empty: the only one that the server lists.
    key_variable: str

    @property
    def root(self) -> str:
        return self.base.removesuffix("/v1")

    def key(self) -> str:
        key = os.environ.get(self.key_variable, "").strip()
        if not re.fullmatch(r"[!-~]*", key):
            raise AuditError(
                f"{self.key_variable} holds a space or a character that no API key has. "
                "Set it to the key alone."
            )
        return key


def is_server(spec: object) -> bool:
    """A link to a model's page on the Hub is no server."""
    found = re.match(r"\s*https?://([^/#?]*)", spec, re.I) if isinstance(spec, str) else None
    return found is not None and found[1].lower() not in _HUB_HOSTS


def read_address(spec: str, side: str) -> Address:
    """Its errors do not quote the address, which may hold a password."""
    wrong = f"The address of the {side} server"
    try:
        parts = urlsplit(spec.strip())
        host = (parts.hostname or "").encode("idna").decode()
        port = parts.port or _PORTS[parts.scheme]
    except ValueError:
        host = ""
    if not re.fullmatch(r"[\w.:-]+", host) or not parts.path.isprintable():
        raise AuditError(f"{wrong} has no valid host, port and path. Write it as {FORM}.")
    # A hyphen is doubled, so that a-b.example is never sent the key of a.b.example.
    name = re.sub(r"[.:]", "_", host.upper().replace("-", "__"))
    variable = f"AUDIT_API_KEY_{name}_{port}"
    if "@" in parts.netloc or parts.query:
        raise AuditError(
            f"{wrong} holds credentials or a query, which shell histories and process lists "
            f"show to others. Write it as {FORM}, and put the key in {variable}."
        )
    path = re.sub(r"(/chat)?/completions$", "", parts.path.rstrip("/")) or "/v1"
    return Address(f"{parts.scheme}://{parts.netloc}{path}", unquote(parts.fragment), variable)


def public_name(model: str) -> str:
    """Servers often name a model by its path on their disk."""
    is_path = re.match(r"[/\\.~]|[A-Za-z]:[/\\]", model) or model.lower().endswith(".gguf")
    name = last_part(model) if is_path else model
    return without_controls(name)[:200] or "model"


def without_host(model: str) -> str:
    """A server's address as it may be published."""
    return FORM.replace("MODEL", public_name(model))
