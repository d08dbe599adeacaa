"""Where the benchmarks keep things."""

import os
from pathlib import Path

FOLDER = Path(".bench").resolve()
"""Lasts: the generated data, and the peers' environment."""
PEER_PYTHON = FOLDER / "peers" / "bin" / "python"
SCRATCH = FOLDER / f"scratch-{os.getpid()}"
"""Goes when the benchmarks end."""
WORK = SCRATCH / "work"
"""A contender's working directory and home, emptied before each of its runs."""
