"""A real MariaDB or MySQL server on loopback, for tests and benchmarks.

It is MariaDB, unless `MYSQL_BIN` names the folder of another `mysqld`. A test module imports the fixtures
that it needs, `mysql` and `mysql_url`, and sets `pytestmark = pytest.mark.xdist_group("mysql")`.
"""

import atexit
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

import pytest

from tests.support.processes import wait_until
from tests.support.servers import free_port, missing

ADMIN = "faucet"
PASSWORD = "loopback-only-password"
_UNPRIVILEGED = "nobody"

# Reads until its owner closes the pipe or dies, however that comes about.
_WATCHDOG = 'read _; kill -9 "$(cat "$0/pid")"; rm -rf "$0" || { sleep 1; rm -rf "$0"; }'

_SMALL = {
    "innodb-buffer-pool-size": "32M",
    "loose-innodb-log-file-size": "16M",
    "loose-innodb-redo-log-capacity": "16M",
    "performance-schema": "OFF",
}
_NO_FSYNC = {
    "innodb-flush-log-at-trx-commit": 2,
    "innodb-doublewrite": "OFF",
    "sync-binlog": 0,
    "loose-debug-no-sync": "ON",
}


def _find(*names):
    chosen = os.environ.get("MYSQL_BIN")
    usual = os.pathsep.join([*os.get_exec_path(), "/usr/sbin"])
    found = (shutil.which(name, path=path) for path in (chosen, usual) if path for name in names)
    return next(filter(None, found), None)


@cache
def server_program():
    """The path of the server, or None."""
    program = _find("mariadbd", "mysqld")
    chosen = os.environ.get("MYSQL_BIN")
    if chosen and (program is None or Path(program).parent != Path(chosen)):
        raise RuntimeError(f"MYSQL_BIN is {chosen}, which holds neither mysqld nor mariadbd")
    return program


class MysqlServer:
    """Running once it is made. `ADMIN` has every privilege. `settings` are options, without the dashes."""

    def __init__(self, *, fsync=False, settings=None):
        self.port = free_port()
        self.is_mariadb = "MariaDB" in subprocess.check_output([server_program(), "--version"], text=True)
        self._names = itertools.count(1)
        self._folder = Path(tempfile.mkdtemp(prefix="ft-my-"))
        if os.geteuid() == 0:
            shutil.chown(self._folder, _UNPRIVILEGED)
        self._process = None
        self._watchdog = self._spawn("sh", "-c", _WATCHDOG, self._folder, stdin=subprocess.PIPE)
        storage = {"datadir": self._folder / "data", "tmpdir": self._folder, **_SMALL}
        self._storage = storage | ({} if fsync else _NO_FSYNC)
        self._settings = {
            "bind-address": "127.0.0.1",
            "port": self.port,
            "socket": self._folder / "socket",
            "pid-file": self._folder / "pid",
            "init-file": self._folder / "init.sql",
            "skip-name-resolve": "ON",
            "character-set-server": "utf8mb4",
            "loose-mysqlx": "OFF",
            **(settings or {}),
        }
        try:
            self._create()
            self.start()
        except BaseException:
            self.close()
            raise

    def url(self, database="mysql", user=ADMIN, password=PASSWORD):
        return f"mysql://{user}:{quote(password, safe='')}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """The URL of an empty database."""
        name = f"test_{next(self._names)}"
        sql(self.url(), f"CREATE DATABASE {name}")
        return self.url(name)

    def new_user(self, url, password=PASSWORD):
        """A user with no grants: its name, and its URL for the database of `url`."""
        name = f"user_{next(self._names)}"
        sql(url, f"CREATE USER {name} IDENTIFIED BY %s", [password])
        return name, self.url(url.rpartition("/")[2], name, password)

    @property
    def running(self):
        return self._process is not None and self._process.poll() is None

    def start(self):
        if not self.running:
            self._process = self._spawn(server_program(), *_options(self._storage | self._settings))
            wait_until(self._answers, seconds=120)

    def stop(self, *, crash=False):
        if self.running:
            self._process.send_signal(signal.SIGKILL if crash else signal.SIGTERM)
            self._process.wait()
        (self._folder / "pid").unlink(missing_ok=True)

    def restart(self, *, crash=False):
        self.stop(crash=crash)
        self.start()

    @contextmanager
    def frozen(self):
        """The server is stopped, while the kernel keeps its connections open."""
        self._process.send_signal(signal.SIGSTOP)
        os.waitpid(self._process.pid, os.WUNTRACED)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def close(self):
        self.stop(crash=True)
        if self._watchdog.poll() is None:
            self._watchdog.communicate(b"\n")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _create(self):
        (self._folder / "init.sql").write_text(
            f"CREATE USER IF NOT EXISTS {ADMIN} IDENTIFIED BY '{PASSWORD}';\n"
            f"GRANT ALL ON *.* TO {ADMIN} WITH GRANT OPTION;\n"
        )
        (self._folder / "init.sql").chmod(0o644)
        if self.is_mariadb:
            command = [_find("mariadb-install-db"), *_options(self._storage), "--skip-test-db"]
        else:
            command = [server_program(), *_options(self._storage), "--initialize"]
        if self._spawn(*command).wait():
            raise self._failure("could not be set up")

    def _answers(self):
        import pymysql

        if not self.running:
            raise self._failure("exited while starting")
        try:
            return sql(self.url(), "SELECT 1")
        except pymysql.OperationalError:
            return False

    def _spawn(self, *command, stdin=subprocess.DEVNULL):
        with (self._folder / "log").open("a") as log:
            return subprocess.Popen(
                command, stdin=stdin, stdout=log, stderr=log, cwd="/", start_new_session=True
            )

    def _failure(self, what):
        return RuntimeError(f"{server_program()} {what}: {(self._folder / 'log').read_text()[-2000:]}")


def _options(settings):
    as_root = [f"--user={_UNPRIVILEGED}"] if os.geteuid() == 0 else []
    return ["--no-defaults", *as_root, *(f"--{name}={value}" for name, value in settings.items())]


def _login(url):
    parts = urlsplit(url)
    return {
        "host": parts.hostname,
        "port": parts.port,
        "user": unquote(parts.username),
        "password": unquote(parts.password),
        "database": unquote(parts.path[1:]),
    }


def connect(url, **options):
    """Open a PyMySQL connection, which commits each statement unless `options` say otherwise."""
    import pymysql

    return pymysql.connect(**{**_login(url), "autocommit": True, "ssl_disabled": True, **options})


def sql(url, statement, values=None, **options):
    """Run a statement on a connection of its own. Gives its rows, if it has any."""
    with connect(url, **options) as connection, connection.cursor() as cursor:
        cursor.execute(statement, values)
        return list(cursor.fetchall())


def client_sql(url, script):
    """Run statements with the command-line client, which shares no code with our driver.

    Gives rows of text as the client prints it: `NULL` for a null, and tabs, newlines and backslashes escaped.
    """
    program = _find("mariadb", "mysql")
    if program is None:
        missing("the mariadb client is not installed")
    options = [f"--{name}={value}" for name, value in _login(url).items()]
    options += ["--protocol=tcp", "--default-character-set=utf8mb4", "--batch", "--skip-column-names"]
    done = subprocess.run([program, "--no-defaults", *options], input=script.encode(), capture_output=True)
    if done.returncode:
        raise RuntimeError(f"{program}: {done.stderr.decode()}")
    return [tuple(line.split("\t")) for line in done.stdout.decode().split("\n")[:-1]]


@cache
def shared_server():
    """The one server of this process, started when it is first asked for."""
    if server_program() is None:
        missing("MariaDB is not installed")
    server = MysqlServer()
    atexit.register(server.close)
    return server


@pytest.fixture
def mysql():
    """The session's server. It is started again if the test leaves it stopped."""
    server = shared_server()
    yield server
    server.start()


@pytest.fixture
def mysql_url():
    """An empty database of the test's own."""
    return shared_server().new_database()
