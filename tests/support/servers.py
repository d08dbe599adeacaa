"""What the fixtures that start real servers share."""

import os
import socket

import pytest

# Below those that the system hands to any other socket, which could take one before its server starts.
_PORTS = range(21_000, 32_000)


def free_port():
    """A TCP port that stays this process's own: holding its UDP twin tells other test processes so."""
    for port in _PORTS:
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind(("127.0.0.1", port))
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            claim.close()
        else:
            claim.detach()
            return port
    raise OSError(f"no port is free in {_PORTS}")


def missing(reason):
    """Skip for want of a server. CI installs them all, so there it is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
