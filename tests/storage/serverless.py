"""A front for OpenSearch that refuses what Elasticsearch Serverless is reported to, behind TLS and a key."""

import json
import ssl
import subprocess
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

API_KEY = "aWQ6a2V5=="


@contextmanager
def serverless(opensearch, folder):
    """Yields its URL. Its authority, in ca.pem, has no key usage, like those that Elasticsearch generated."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            layout = json.loads(body) if self.command == "PUT" else {}
            if self.headers["authorization"] != f"ApiKey {API_KEY}":
                return 401, b"{}"
            if not self.path.startswith("/readnext-v1-"):  # the key has the manual's rights, and no others
                return 403, b"{}"
            if "settings" in layout or "_source" in layout.get("mappings", {}):
                return 400, b'{"error": "not available when running in serverless mode"}'
            with closing(HTTPConnection("127.0.0.1", opensearch.port)) as connection:
                connection.request(
                    self.command, self.path, body, {"content-type": self.headers["content-type"]}
                )
                response = connection.getresponse()
                return response.status, response.read()

        def do_GET(self):
            status, body = self.answer()
            self.send_response(status)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_PUT = do_POST = do_GET

        def log_message(self, *_):
            pass

    new = "openssl req -x509 -config /dev/null -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    for options in (
        "-subj /CN=authority -keyout ca.key -out ca.pem -addext basicConstraints=critical,CA:TRUE",
        "-subj /CN=search -keyout key.pem -out own.pem -CA ca.pem -CAkey ca.key "
        "-addext subjectAltName=IP:127.0.0.1",
    ):
        subprocess.run(f"{new} {options}".split(), cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "own.pem", folder / "key.pem")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"https://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
