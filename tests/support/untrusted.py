"""An HTTPS server on loopback, whose certificate nobody has vouched for."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from werkzeug.serving import generate_adhoc_ssl_context


@contextmanager
def untrusted_server():
    """Gives its URL."""
    context = generate_adhoc_ssl_context()
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"https://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
