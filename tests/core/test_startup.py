import subprocess
import sys

SCRIPT = """
import sys
from faucet_tui.core.startup import unblock_imports, configure_process
configure_process()
import pyarrow
pyarrow.array([1])
print([name for name in sys.modules if name.startswith(("numpy.", "pandas."))])
unblock_imports()
import numpy
"""


def test_arrow_loads_neither_numpy_nor_pandas_but_a_plugin_may():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "[]\n")
