"""A stand-in for Confluent's schema registry, on loopback, as the `registry` fixture."""

import base64
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest


class SchemaRegistry:
    """Set `login` to demand a (user, password), and `forced` to give every request a (status, body)."""

    def __init__(self):
        self.schemas = []
        self.subjects = {}
        self.requests = []
        self.login = None
        self.forced = None
        self.answering = threading.Event()
        self.answering.set()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.registry = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()

    def format(self, **keys):
        """A config's `value_format` for this registry."""
        return {"type": "confluent_avro", "schema_registry": {"url": self.url, **keys}}

    def register(self, subject, schema, **more):
        """Gives the schema's id."""
        entry = {"schema": json.dumps(schema), **more}
        if entry not in self.schemas:
            self.schemas.append(entry)
        schema_id = self.schemas.index(entry) + 1
        if schema_id not in self.subjects.setdefault(subject, []):
            self.subjects[subject].append(schema_id)
        return schema_id

    def answer(self, path, authorization, schema):
        if self.forced:
            return self.forced
        if (
            self.login
            and authorization != f"Basic {base64.b64encode(':'.join(self.login).encode()).decode()}"
        ):
            return 401, {"error_code": 401, "message": "Unauthorized"}
        match [unquote(part) for part in path.strip("/").split("/")]:
            case ["schemas", "ids", number]:
                if 0 < int(number) <= len(self.schemas):
                    return 200, self.schemas[int(number) - 1]
                return 404, {"error_code": 40403, "message": "Schema not found"}
            case ["subjects", subject, "versions"]:
                return 200, {"id": self.register(subject, schema)}
            case ["subjects", subject, *_] if subject not in self.subjects:
                return 404, {"error_code": 40401, "message": "Subject not found"}
            case ["subjects", subject, "versions", version]:
                return 200, self.schemas[self.subjects[subject][int(version) - 1] - 1]
            case ["subjects", subject]:
                for schema_id in self.subjects[subject]:
                    if json.loads(self.schemas[schema_id - 1]["schema"]) == schema:
                        return 200, {"id": schema_id}
                return 404, {"error_code": 40403, "message": "Schema not found"}
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._serve(None)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self._serve(json.loads(body["schema"]))

    def log_message(self, *_):
        """Quiet."""

    def _serve(self, schema):
        registry = self.server.registry
        registry.requests.append(f"{self.command} {self.path}")
        if not registry.answering.is_set():
            registry.answering.wait()
            return
        status, answer = registry.answer(self.path, self.headers["Authorization"], schema)
        body = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        if status == 307:
            self.send_header("Location", f"{registry.url}/elsewhere")
        self.end_headers()
        with suppress(ConnectionError):  # A client hangs up on a reply that is too long.
            self.wfile.write(body)


@pytest.fixture(name="registry")
def registry_fixture():
    """Import this into a test module or a conftest to have the fixture `registry`."""
    registry = SchemaRegistry()
    yield registry
    registry.stop()
