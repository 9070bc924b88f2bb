"""An HTTP connection to a feed that is cheap enough to share two cores with the system it measures."""

import select
import socket
import ssl
from typing import NamedTuple
from urllib.parse import urlsplit

from httptools import HttpParserError, HttpResponseParser

from readnext.errors import UserError

PATIENCE_SECONDS = 30


class Answer(NamedTuple):
    status: int
    """0 if the connection failed, and then the body says how."""
    body: bytes


class Connection:
    """Carries one message at a time, and reconnects when it must."""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            self._port = parts.port or (443 if parts.scheme == "https" else 80)
        except ValueError:
            parts = urlsplit("")
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise UserError("the feed's URL must be like http://127.0.0.1:8070/orp")
        self._host, self._is_secure = parts.hostname, parts.scheme == "https"
        target = (parts.path if parts.path.strip("/") else "/orp") + (parts.query and f"?{parts.query}")
        self._head = (
            f"POST {target} HTTP/1.1\r\nHost: {parts.netloc}\r\n"
            "Content-Type: application/x-www-form-urlencoded\r\nContent-Length: "
        ).encode()
        self._socket: socket.socket | None = None

    def post(self, content: bytes) -> Answer:
        answer = self.send(content)
        while answer is None:
            answer = self.receive()
        return answer

    def send(self, content: bytes) -> Answer | None:
        """Returns an answer only if the sending failed."""
        self._body = b""
        self._answer: Answer | None = None
        try:
            if self._socket and select.select([self._socket], [], [], 0)[0]:  # the server has hung up
                self.close()
            self._socket = self._socket or self._connect()
            self._socket.sendall(b"%b%d\r\n\r\n%b" % (self._head, len(content), content))
        except OSError as error:
            return self.fail(f"cannot send to {self._host}:{self._port}: {error}")
        return None

    def receive(self) -> Answer | None:
        """Reads once, and returns the answer if that completed it."""
        assert self._socket
        try:
            if not (data := self._socket.recv(65536)):
                return self.fail("the connection ended without an answer")
            self._parser.feed_data(data)
        except (OSError, HttpParserError) as error:
            return self.fail(f"no answer: {error}")
        return self._answer

    def fail(self, reason: str) -> Answer:
        self.close()
        return Answer(0, reason.encode())

    def fileno(self) -> int:
        assert self._socket
        return self._socket.fileno()

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None

    def on_body(self, part: bytes) -> None:
        self._body += part

    def on_message_complete(self) -> None:
        self._answer = Answer(self._parser.get_status_code(), self._body)
        if not self._parser.should_keep_alive():
            self.close()

    def _connect(self) -> socket.socket:
        self._parser = HttpResponseParser(self)
        plain = socket.create_connection((self._host, self._port), PATIENCE_SECONDS)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        if self._is_secure:
            return ssl.create_default_context().wrap_socket(plain, server_hostname=self._host)
        return plain
