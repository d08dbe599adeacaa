"""`launcher.py RESULT COMMAND...` runs the command, and writes what it cost to the file RESULT.

A process's peak memory starts at that of whichever started it, so that has to be a small one.
"""

import os
import sys
import time

result, *command = sys.argv[1:]
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)
seconds = time.perf_counter() - started
peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
with open(result, "w") as file:  # noqa: PTH123
    print(seconds, usage.ru_utime + usage.ru_stime, peak, file=file)
sys.exit(os.waitstatus_to_exitcode(status))
