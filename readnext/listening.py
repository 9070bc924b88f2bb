"""The socket on which a role waits for NGINX."""

import socket
from ipaddress import ip_address
from pathlib import Path

from tornado.httputil import split_host_and_port
from tornado.netutil import bind_sockets, bind_unix_socket

from readnext.errors import UserError
from readnext.process import private_folder
from readnext.settings import Settings


def listen(address: str, settings: Settings) -> tuple[socket.socket, str]:
    """Binds `unix:PATH` or `HOST:PORT`, where port 0 is any. Returns the address that NGINX is to use."""
    if address.startswith("unix:"):
        path = Path(address.removeprefix("unix:"))
        if path.parent == settings.sockets:
            private_folder(path.parent)
        return bind_unix_socket(str(path)), address
    host, port = split_host_and_port(address)
    if port is None:
        raise UserError(f"cannot listen on {address!r}: write HOST:PORT or unix:PATH")
    try:
        listener = bind_sockets(port, host.strip("[]"), socket.AF_INET6 if ":" in host else socket.AF_INET)[0]
    except OSError as error:
        raise UserError(f"cannot listen on {address}: {error.strerror}") from None
    bound, port = listener.getsockname()[:2]
    if not ip_address(bound).is_loopback:
        settings.require_credentials("listening beyond loopback")
    if ip_address(bound).is_unspecified:
        bound = socket.gethostbyname(socket.gethostname())
    return listener, f"[{bound}]:{port}" if ":" in bound else f"{bound}:{port}"
