"""Public files, fetched once from a pinned address and checked against their SHA-256."""

import hashlib
import time
from pathlib import Path, PurePosixPath, PureWindowsPath

from pydantic import Field, field_validator

from audit.errors import AuditError
from audit.files import write_whole
from audit.network import causes, client_fault, is_http_error, seconds_to_wait
from audit.promptsets.limits import MAX_FILE_BYTES
from audit.settings import Strict

TIMEOUT_SECONDS = 10
ATTEMPTS = 5
ATTEMPTS_AFTER_TIMEOUT = 2
FIRST_WAIT = 0.5  # Seconds. It doubles with each attempt.
_HUB = "https://huggingface.co/"


class Pin(Strict):
    url: str = Field(pattern=r"^https?://\S+$")
    sha256: str = Field(pattern=r"^[0-9a-fA-F]{64}$")
    local: str = Field(min_length=1)  # The file's path under --data-dir.

    @field_validator("local")
    @classmethod
    def _stays_inside(cls, local: str) -> str:
        path = PureWindowsPath(local)  # Splits at both kinds of slash.
        if path.anchor or ".." in path.parts or not path.name:
            raise ValueError("Give a file's path relative to the data folder, without '..'")
        return local


def ways_out(place: str) -> str:
    return (
        f"Put a copy at {place} in a folder and pass that as --data-dir; or give a file of your "
        "own in its place; or use --suite starter, which needs no download; or leave this "
        "measure out with --only."
    )


def fetch(
    pin: Pin, *, what: str, data_dir: Path | None, downloads: Path, download_missing: bool = False
) -> Path:
    """The pinned file on this machine, verified. With `data_dir` alone, no network is used."""
    expected = pin.sha256.lower()
    cached = downloads / f"{expected[:16]}-{PurePosixPath(pin.local).name}"

    def failure(cause: str) -> AuditError:
        return AuditError(f"Cannot get {what}: {cause.rstrip('.')}. {ways_out(pin.local)}")

    try:
        if data_dir is not None and (copy := data_dir / pin.local).is_file():
            if (found := sha256_of(copy)) != expected:
                raise failure(
                    f"{copy} is not the published file (its SHA-256 is {found}, not {expected}). "
                    f"The original is at {pin.url}"
                )
            return copy
        if cached.is_file() and sha256_of(cached) == expected:
            return cached
        if data_dir is not None and not download_missing:
            raise failure(
                f"{data_dir / pin.local} does not exist. Add --download-missing to fetch it "
                f"from {pin.url}"
            )
        content = _download(url := _mirrored(pin.url))
        if (found := hashlib.sha256(content).hexdigest()) != expected:
            raise failure(f"{url} sent another file (its SHA-256 is {found}, not {expected})")
        downloads.mkdir(parents=True, exist_ok=True)
        write_whole(cached, content)
    except OSError as error:
        raise failure(str(error)) from None
    return cached


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _mirrored(url: str) -> str:
    """A file on the Hub comes from where HF_ENDPOINT says that the Hub is."""
    from huggingface_hub import constants

    if not url.startswith(_HUB):
        return url
    return f"{constants.ENDPOINT.rstrip('/')}/{url.removeprefix(_HUB)}"


class _Failed(ConnectionError):
    """`attempts` is how many such a failure is worth."""

    def __init__(self, message: str, attempts: int = 1, wait: float = 0) -> None:
        super().__init__(message)
        self.attempts, self.wait = attempts, wait


def _download(url: str) -> bytes:
    """The Hub's `http_backoff` would not retry a body that breaks off."""
    if fault := client_fault():
        raise _Failed(fault)
    attempt = 1
    while True:
        try:
            return _download_once(url)
        except _Failed as failure:
            if attempt >= failure.attempts:
                raise
            time.sleep(max(failure.wait, FIRST_WAIT * 2 ** (attempt - 1)))
        attempt += 1


def _download_once(url: str) -> bytes:
    from huggingface_hub import get_session

    content = bytearray()
    try:
        # The bare client honours proxies and offline mode, and adds no token to a request.
        with get_session().stream("GET", url, timeout=TIMEOUT_SECONDS) as response:
            if not response.is_success:
                status = response.status_code
                may_pass = status in (408, 429) or status >= 500
                raise _Failed(
                    f"{url} answered HTTP {status}{'. Try again later' * may_pass}",
                    ATTEMPTS if may_pass else 1,
                    seconds_to_wait(response.headers.get("Retry-After", "")),
                )
            for block in response.iter_bytes():
                content += block
                if len(content) > MAX_FILE_BYTES:
                    raise _Failed(f"{url} is over {MAX_FILE_BYTES >> 20} MiB, the limit")
    except Exception as error:
        if not is_http_error(error, "HTTPError", "InvalidURL"):
            raise
        message = f"{url} could not be read ({str(error) or 'no answer'})"
        raise _Failed(message, _attempts_for(error)) from None
    return bytes(content)


def _attempts_for(error: Exception) -> int:
    """A machine with no network is told so at once."""
    if is_http_error(error, "ReadTimeout"):
        return ATTEMPTS_AFTER_TIMEOUT
    broken = is_http_error(error, "ReadError", "WriteError", "RemoteProtocolError")
    reset = any(isinstance(one, ConnectionResetError) for one in causes(error))
    return ATTEMPTS if broken or reset else 1
