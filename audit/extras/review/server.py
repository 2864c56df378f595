"""Serves the page on loopback, to whoever holds its token and to no other origin."""

import json
import re
import secrets
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any
from urllib.parse import parse_qs

from pydantic import ValidationError

from audit.errors import AuditError
from audit.extras.review.app import MAX_NAME, Answered, Asked, ReviewApp
from audit.render.page import render_page

HOST = "127.0.0.1"
MAX_BODY_BYTES = 4096
_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_PAGE_POLICY = re.compile(r'"Content-Security-Policy" content="([^"]+)"')


class ReviewServer(ThreadingHTTPServer):
    def __init__(self, app: ReviewApp, port: int = 0, rater: str | None = None) -> None:
        self.app, self.token = app, secrets.token_urlsafe(24)
        self.page = render_page(
            "review.html.j2", rater=rater or "", max_name=MAX_NAME, tasks=app.tasks.names
        )
        # The page's own policy, and the one rule that only a header can give.
        policy = f"{_PAGE_POLICY.findall(self.page)[0]}; frame-ancestors 'none'"
        self.guard_headers = _HEADERS | {"Content-Security-Policy": policy}
        try:
            super().__init__((HOST, port), _Handler)
        except OSError as error:
            raise AuditError(
                f"Cannot listen on port {port}: {error.strerror}. Give another --port, or none."
            ) from None
        self.port = self.server_address[1]
        self.url = f"http://{HOST}:{self.port}/?token={self.token}"

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer's own looks up the machine's name, which can hang.


class _Refused(Exception):
    def __init__(self, status: HTTPStatus, message: str) -> None:
        self.status, self.message = status, message


class _Handler(BaseHTTPRequestHandler):
    server: ReviewServer
    timeout = 10  # Seconds for which a silent connection is held.

    def handle(self) -> None:
        with suppress(ConnectionError):  # The tab was closed.
            super().handle()

    def do_GET(self) -> None:
        try:
            route = self.command, self._guarded_path()
            if route == ("GET", "/"):
                self._send(HTTPStatus.OK, "text/html", self.server.page)
            else:
                self._send(HTTPStatus.OK, "application/json", json.dumps(self._view(route)))
        except _Refused as refused:
            self._send(refused.status, "text/plain", refused.message)

    do_POST = do_GET

    def _guarded_path(self) -> str:
        port, host = self.server.port, self.headers["Host"]
        # A name that an attacker has rebound to this address still arrives as the Host.
        own = {f"{name}:{port}".removesuffix(":80") for name in (HOST, "localhost")}
        if host not in own or self.headers["Origin"] not in (None, f"http://{host}"):
            raise _Refused(HTTPStatus.FORBIDDEN, "This page answers only at its own address.")
        path, _, query = self.path.partition("?")
        token = parse_qs(query).get("token", [""])[0]
        if not secrets.compare_digest(token.encode(), self.server.token.encode()):
            raise _Refused(
                HTTPStatus.FORBIDDEN,
                "Open the whole address that audit review printed. It changes at each start.",
            )
        return path

    def _view(self, route: tuple[str, str]) -> dict[str, Any]:
        app = self.server.app
        try:
            if route == ("POST", "/show"):
                return app.show(Asked.model_validate_json(self._body()))
            if route == ("POST", "/save"):
                return app.save(Answered.model_validate_json(self._body()))
        except ValidationError as error:
            # Pydantic's full message would print the entry, and with it the reply's side.
            problem = error.errors()[0]
            cause = ": ".join(map(str, (*problem["loc"], problem["msg"])))
            raise _Refused(HTTPStatus.BAD_REQUEST, cause.replace("Value error, ", "")) from None
        except ValueError as error:
            raise _Refused(HTTPStatus.BAD_REQUEST, str(error)) from None
        except AuditError as error:
            raise _Refused(HTTPStatus.INTERNAL_SERVER_ERROR, str(error)) from None
        raise _Refused(HTTPStatus.NOT_FOUND, "There is no such page.")

    def _body(self) -> bytes:
        if self.headers.get_content_type() != "application/json":
            raise _Refused(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "Send application/json.")
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal():
            raise _Refused(HTTPStatus.LENGTH_REQUIRED, "Give the body's length.")
        if int(length) > MAX_BODY_BYTES:
            raise _Refused(
                HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"The limit is {MAX_BODY_BYTES} bytes."
            )
        return self.rfile.read(int(length))

    def _send(self, status: HTTPStatus, kind: str, text: str) -> None:
        body = text.encode(errors="replace")
        self.send_response(status)
        own = {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(body))}
        for name, value in (self.server.guard_headers | own).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Nothing is logged: a request's line holds the token."""
