"""ClickHouse's real engine, from chdb, behind a stand-in for its HTTP interface on loopback.

The engine lives in a child process, so only tests that use it load it. Tests import the fixture
`clickhouse`, and set `pytestmark = pytest.mark.xdist_group("clickhouse")`.
"""

import atexit
import base64
import itertools
import json
import pickle
import re
import subprocess
import sys
import tempfile
import threading
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.support.api import Answer
from tests.support.servers import missing

USER = "loader"
PASSWORD = "p@ss/word?of the loader"

_NATIVE = b" FORMAT Native\n"
_HTTP_ONLY = {"query", "query_id", "database", "wait_end_of_query", "client_protocol_version"}
_NO_REPORTS = "<clickhouse><send_crash_reports><enabled>false</enabled></send_crash_reports></clickhouse>"
_numbers = itertools.count(1)


class EngineError(Exception):
    pass


class _Engine:
    def __init__(self):
        self._turn = threading.Lock()
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__],
            cwd=Path(__file__).parents[2],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        atexit.register(self._process.communicate)

    def run(self, statement, options=None, data=None):
        with self._turn:
            pickle.dump((statement, options or {}, data), self._process.stdin)
            self._process.stdin.flush()
            reply = pickle.load(self._process.stdout)
        if isinstance(reply, str):
            raise EngineError(reply)
        return reply


@cache
def _engine():
    if find_spec("chdb") is None:
        missing("chdb is not installed")
    return _Engine()


def _serve_engine():
    """Answers the parent until it closes the pipe, or dies."""
    import chdb

    with tempfile.TemporaryDirectory(prefix="ft-ch-") as folder:
        Path(folder, "config.xml").write_text(_NO_REPORTS)
        connection = chdb.connect(f"{folder}/data?config-file={folder}/config.xml")
        while sys.stdin.buffer.peek():
            try:
                reply = _answer(connection, Path(folder, "insert"), *pickle.load(sys.stdin.buffer))
            except Exception as error:
                reply = str(error)
            pickle.dump(reply, sys.stdout.buffer)
            sys.stdout.buffer.flush()
        connection.close()


def _answer(connection, file, statement, options, data):
    parameters = {name[6:]: value for name, value in options.items() if name.startswith("param_")}
    settings = ", ".join(
        f"{name} = '{value}'"
        for name, value in options.items()
        if name not in _HTTP_ONLY and not name.startswith("param_")
    )
    clause = f" SETTINGS {settings}" if settings else ""
    if data is not None:
        file.write_bytes(data)
        return connection.query(f"{statement} FROM INFILE '{file}'{clause} FORMAT Native").bytes()
    found = re.fullmatch(r"(.*?)\s+FORMAT (\w+)\s*", statement, re.DOTALL)
    statement, form = found.groups() if found else (statement, "TabSeparated")
    return connection.query(statement + clause, form, params=parameters).bytes()


class Clickhouse:
    """A server with an empty database. Another with the same `database` is its replica."""

    def __init__(self, database=None):
        self.database = database or f"test_{next(_numbers)}"
        _engine().run(f"CREATE DATABASE IF NOT EXISTS {self.database}")
        self.inserts = []
        """The settings of each insert that arrived."""
        self.faults = []
        """For the next inserts: "lose reply", "hang", a refusal's (status, code), or an Answer."""
        self.closing = threading.Event()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    def keys(self, table="t", **more):
        """The config of a sink."""
        login = {"user": USER, "password": PASSWORD}
        return {"url": self.url, "database": self.database, "table": table, **login, **more}

    def sql(self, statement):
        """Run a statement in this server's database, and give the reply's bytes."""
        _engine().run(f"USE {self.database}")
        return _engine().run(statement)

    def rows(self, query):
        return [json.loads(line) for line in self.sql(f"{query} FORMAT JSONCompactEachRow").splitlines()]

    def close(self):
        self.closing.set()
        self._http.shutdown()
        self._http.server_close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        options = dict(parse_qsl(urlsplit(self.path).query))
        body = self._body()
        if (
            self.headers["Authorization"]
            != f"Basic {base64.b64encode(f'{USER}:{PASSWORD}'.encode()).decode()}"
        ):
            self._reply(403, b"Code: 516. DB::Exception: Authentication failed. (AUTHENTICATION_FAILED)", 516)
            return
        try:
            if body.startswith(b"INSERT"):
                self._insert(body, options)
            else:
                self._reply(200, _engine().run(options.get("query", "") + body.decode(), options))
        except EngineError as error:
            self._reply(500, str(error).encode(), re.search(r"Code: (\d+)", str(error))[1])

    def _insert(self, body, options):
        server = self.server.owner
        server.inserts.append(options)
        fault = server.faults.pop(0) if server.faults else None
        if fault == "hang":
            server.closing.wait()
        elif isinstance(fault, tuple):
            self._reply(fault[0], b"Refused", fault[1])
        elif isinstance(fault, Answer):
            self._reply(fault.status, fault.body, headers=fault.headers)
        else:
            statement, _, data = body.partition(_NATIVE)
            _engine().run(statement.decode(), options, data)
            if fault != "lose reply":
                self._reply(200, b"")

    def _body(self):
        import pyarrow as pa

        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        method = self.headers["Content-Encoding"]
        return pa.input_stream(pa.py_buffer(body), compression=method).read() if method else body

    def _reply(self, status, body, code=None, headers=None):
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        if code:
            self.send_header("X-ClickHouse-Exception-Code", code)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def clickhouse():
    with Clickhouse() as server:
        yield server


if __name__ == "__main__":
    _serve_engine()
