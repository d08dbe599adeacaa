"""Arrow's clients for a store, shared by everything in the process that uses it."""

import os
import threading
from functools import cache, partial
from typing import Any, NamedTuple

from pyarrow import fs

from faucet_tui.connectors.s3.config import Address
from faucet_tui.core import secrets

CONNECT_TIMEOUT = 5
SILENCE_TIMEOUT = 30

_making = threading.Lock()


class Clients(NamedTuple):
    usual: fs.S3FileSystem
    """Uploads a small object in one request."""
    for_parts: fs.S3FileSystem
    """Begins an upload on opening it. Otherwise one whose start is refused is closed as an empty object."""


def clients_for(address: Address) -> Clients:
    """Making a client stops every thread until all S3 requests in flight end, so each is made only once."""
    for name in ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
        secrets.register(os.environ.get(name, ""))
    endpoint = address.endpoint_url or _variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")
    region = address.region or _variable("AWS_REGION", "AWS_DEFAULT_REGION")
    # Left unset, the region may be asked of EC2's metadata service, which knows nothing of another store.
    with _making:
        return _made(endpoint.rstrip("/"), region or "us-east-1") if endpoint else _made(None, region)


@cache
def _made(endpoint: str | None, region: str | None) -> Clients:
    client: Any = partial(
        fs.S3FileSystem,
        endpoint_override=endpoint,
        region=region,
        connect_timeout=CONNECT_TIMEOUT,
        request_timeout=SILENCE_TIMEOUT,
        background_writes=True,
        retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=1),  # The engine retries, and shows it.
    )
    return Clients(client(allow_delayed_open=True), client(allow_delayed_open=False))


def _variable(*names: str) -> str | None:
    return next(filter(None, map(os.environ.get, names)), None)
