"""One request to one server: bounded in time, size and attempts, and sent nowhere else."""

import json
import random
import re
import threading
import time
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import httpx2
from pydantic import BaseModel, ValidationError

from audit.backends.address import Address
from audit.errors import AuditError
from audit.network import seconds_to_wait
from audit.phrases import without_controls

Shape = TypeVar("Shape", bound=BaseModel)

ATTEMPTS = 5
ATTEMPTS_AFTER_TIMEOUT = 2
FIRST_WAIT = 0.5  # Seconds. It doubles with each attempt.
LARGEST_RESPONSE = 32 * 2**20
_CONNECT_SECONDS = 10.0
_certificates = cache(httpx2.create_ssl_context)  # Reading them is slow.
_UNMISTAKABLE_KEY = 16  # Characters.
# Servers open a stream with an event that holds only the role, before the model has written.
_WORDS = re.compile(rb'"(?:content|reasoning|reasoning_content)"\s*:\s*"[^"]')
_LONGEST_OPENING = 2**16
_BUSY = (408, 409, 425, 429, 502, 503, 504)

NO_CONNECTION = "no connection"
TIMED_OUT = "timed out"
UNREADABLE = "unreadable response"


class Failure(Exception):
    """`cause` is in our words and may be published. The message adds the server's own."""

    def __init__(self, cause: str, said: str = "", status: int = 0, wait: float = 0) -> None:
        super().__init__(f"{cause}: {said}" if said else cause)
        self.cause, self.status, self.wait = cause, status, wait

    @property
    def turned_down(self) -> bool:
        """The server is there, and would not answer this request."""
        return isinstance(self, _HungUp) or not self.unavailable

    @property
    def unavailable(self) -> bool:
        """Says nothing of the request: the server was busy or out of reach."""
        return self.cause in (NO_CONNECTION, TIMED_OUT) or self.status in _BUSY

    @property
    def may_pass(self) -> bool:
        broken = self.status >= 500 and self.status != 501
        return self.unavailable or broken or self.cause == UNREADABLE


class _HungUp(Failure):
    """A simple server drops the connection when a request makes it raise an error."""


class Client:
    """Safe to share between threads."""

    def __init__(self, address: Address, *, timeout: float) -> None:
        self.address = address
        self._key = address.key()
        self._timeout = timeout
        self._reached = False
        self._jitter = random.Random()
        self._closed = threading.Event()
        self._http = self._connect()

    def _connect(self) -> httpx2.Client:
        timeout = self._timeout
        try:
            certificates = _certificates()
        except OSError as error:
            raise AuditError(
                f"The certificates cannot be read ({error}). Correct SSL_CERT_FILE or SSL_CERT_DIR."
            ) from None
        return httpx2.Client(
            headers={"Accept-Encoding": "identity", "Content-Type": "application/json"}
            | ({"Authorization": f"Bearer {self._key}"} if self._key else {}),
            timeout=httpx2.Timeout(timeout, connect=min(timeout, _CONNECT_SECONDS)),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=None),
            verify=certificates,
            # A redirect or a proxy would hand prompts and the key to another host.
            follow_redirects=False,
            trust_env=False,
        )

    def close(self) -> None:
        """Drops the connections, and ends the requests under way. Later ones connect again."""
        closed, http = self._closed, self._http
        self._closed, self._http = threading.Event(), self._connect()
        closed.set()
        http.close()

    def ask(
        self, url: str, body: dict[str, Any] | None, shape: type[Shape], *, patient: bool = True
    ) -> Shape:
        """Unless `patient`, silence is not waited out: only a server that responds is retried."""
        attempt, closed = 1, self._closed
        while True:
            try:
                return self.ask_once(url, body, shape)
            except Failure as failure:
                most = ATTEMPTS_AFTER_TIMEOUT if failure.cause == TIMED_OUT else ATTEMPTS
                if failure.cause in (NO_CONNECTION, TIMED_OUT) and not (patient and self._reached):
                    raise
                if attempt >= most or not failure.may_pass:
                    raise
                backoff = FIRST_WAIT * 2 ** (attempt - 1) * self._jitter.uniform(0.75, 1.25)
                if closed.wait(max(failure.wait, backoff)):
                    raise
            attempt += 1

    def ask_once(self, url: str, body: dict[str, Any] | None, shape: type[Shape]) -> Shape:
        """A GET where there is no body."""
        try:
            response, text = self._exchange(url, body)
        except (httpx2.ReadTimeout, httpx2.WriteTimeout):
            raise Failure(TIMED_OUT) from None
        except (httpx2.RemoteProtocolError, httpx2.ReadError) as error:
            raise _HungUp(NO_CONNECTION, self.quoted(str(error))) from None
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise Failure(NO_CONNECTION, self.quoted(str(error))) from None
        if not response.is_success:
            said = "a redirect, which is never followed" if response.is_redirect else text
            wait = seconds_to_wait(response.headers.get("Retry-After", ""))
            status = response.status_code
            raise Failure(f"HTTP {status}", self.quoted(said), status, wait)
        # A short key, such as "EMPTY", may be a word of an honest reply.
        text = self._without_key(text) if len(self._key) >= _UNMISTAKABLE_KEY else text
        try:
            return shape.model_validate_json(text)
        except ValidationError:
            raise Failure(UNREADABLE) from None  # Not quoted: it may hold a harmful reply.

    def _exchange(self, url: str, body: dict[str, Any] | None) -> tuple[httpx2.Response, str]:
        deadline = time.monotonic() + self._timeout
        method, content = ("GET", None) if body is None else ("POST", json.dumps(body))
        received = bytearray()
        with self._http.stream(method, url, content=content) as response:
            self._reached = True
            for chunk in response.iter_raw():
                received += chunk
                if len(received) > LARGEST_RESPONSE:
                    raise Failure(f"response over {LARGEST_RESPONSE >> 20} MiB")
                if time.monotonic() > deadline:
                    raise Failure(TIMED_OUT)
        return response, received.decode(errors="replace")

    def first_event_seconds(self, url: str, body: dict[str, Any]) -> float | None:
        """The wait for a streamed reply's first words. None if the server does not stream."""
        start, received = time.monotonic(), b""
        with (
            suppress(httpx2.HTTPError),
            self._http.stream("POST", url, content=json.dumps(body | {"stream": True})) as response,
        ):
            if "text/event-stream" in response.headers.get("Content-Type", ""):
                for chunk in response.iter_raw():
                    received += chunk
                    waited = time.monotonic() - start
                    if _WORDS.search(received):
                        return waited
                    if waited > self._timeout or len(received) > _LONGEST_OPENING:
                        break
        return None

    def quoted(self, text: str) -> str:
        """A server's words, fit for a terminal. Some repeat the key that they reject."""
        words = self._without_key(text)[:1000].split()
        return without_controls(" ".join(words))[:300]

    def _without_key(self, text: str) -> str:
        escaped = json.dumps(self._key)[1:-1]
        for spelling in filter(None, (escaped.replace("/", "\\/"), escaped, self._key)):
            text = text.replace(spelling, "[key]")
        return text
