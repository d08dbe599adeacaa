"""Running the real command, and waiting for what it does."""

import json
import subprocess
import sys
import time

COMMAND = (sys.executable, "-m", "faucet_tui")


def faucet(*arguments, **options):
    """Run a command to its end."""
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)


def wait_until(condition, seconds=45):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds}s"
        time.sleep(0.02)
    return value


def status(config):
    return json.loads(faucet("status", config, "--json").stdout)["runs"]
