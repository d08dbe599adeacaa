"""Logs in to MySQL or MariaDB, and translates the driver's errors."""

import ssl
from collections.abc import Mapping
from typing import Any

import pymysql
from pymysql.cursors import SSCursor

from faucet_tui.connectors.sql.dialects.config import (
    MysqlAddress,
)
from faucet_tui.core import secrets
from faucet_tui.core.errors import FaucetError, TransientError

_READ_ONLY = 1792
TRANSIENT = {
    *(0, 2003, 2006, 2013, 1053, 1152, 1158, 1159, 1160, 1161, 4031),  # the connection failed, or was lost
    *(1317, 1927, 1969, 3024),  # killed, or out of time
    *(1205, 1213, 3058, 1412),  # a lock's time-out, a deadlock, a table altered since the snapshot
    *(1021, 1037, 1040, 1041, 1114, 1203, 1226),  # out of disk, memory or connections
    *(1047, 1290, 1836),  # a node that is not ready, or read-only as during a failover
}


class _Connection(pymysql.Connection):
    def _create_ssl_ctx(self, context: Any) -> Any:
        """Where TLS is only preferred, the driver would spend 30 ms on certificates that it never uses."""
        return context or _tls_context({"ssl-mode": "required"})


class Stream(SSCursor):
    def __del__(self) -> None:
        """Leaves the rest of the rows unread. The driver would wait for them all."""


def log_in(address: MysqlAddress, seconds: float) -> Any:
    """Connects with every conversion off, so that values come as bytes."""
    options, mode = address.options, address.options["ssl-mode"]
    try:
        return _Connection(
            user=address.user,
            password=address.password,
            host=address.host,
            port=address.port,
            connect_timeout=seconds,
            read_timeout=seconds,
            write_timeout=seconds,
            database=address.database or None,
            unix_socket=options.get("socket"),
            ssl=None if mode in ("disabled", "preferred") else _tls_context(options),
            ssl_disabled=mode == "disabled",
            charset="utf8mb4",
            use_unicode=False,
            conv={},
            autocommit=None,
            local_infile=False,
            program_name="faucet-tui",
        )
    except (OSError, UnicodeError, RuntimeError) as error:  # A file, a host's name, a package for the login.
        raise FaucetError(f"connecting to mysql {address!r}: {error}") from error


def _tls_context(options: Mapping[str, str]) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = options["ssl-mode"] == "verify_identity"
    reading = "ssl-ca"
    try:
        if options["ssl-mode"] == "required":
            context.verify_mode = ssl.CERT_NONE
        elif "ssl-ca" in options:
            context.load_verify_locations(options["ssl-ca"])
        else:
            context.load_default_certs()
        if (reading := "ssl-cert") in options:
            context.load_cert_chain(options["ssl-cert"], options.get("ssl-key"), password="")
    except OSError as error:
        raise OSError(f"cannot use {reading}={options.get(reading)}: {error.strerror}") from None
    return context


def translated(error: pymysql.Error, doing: str) -> FaucetError:
    code, text = error.args if len(error.args) == 2 else (0, "")
    message = f"{doing}: {text} (error {code})" if code else f"{doing}: the connection was closed"
    if code == _READ_ONLY:
        message += "; a source's query may only read"
    cause = error.__context__
    refused = code == 2003 and isinstance(cause, ssl.SSLError) and not isinstance(cause, ssl.SSLEOFError)
    return (TransientError if code in TRANSIENT and not refused else FaucetError)(secrets.scrub(message))
