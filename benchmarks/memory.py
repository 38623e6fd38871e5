"""Peak memory. As a script, it runs a command and prints its seconds and its peak.

Linux counts a parent's memory in the `ru_maxrss` of its child, hence this small go-between.
"""

import json
import re
import resource
import subprocess
import sys
import time
from pathlib import Path


def peak_of(pid: int | str = "self") -> int:
    """The most bytes that a living process has had resident."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024


def run_measured(command: list) -> tuple[float, int]:
    """The seconds and the peak of a command, from its start to its exit."""
    go_between = [sys.executable, "-I", __file__, *map(str, command)]
    run = subprocess.run(go_between, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if run.returncode:
        raise RuntimeError(f"{command} failed:\n{run.stderr[-2000:]}")
    return json.loads(run.stdout)


if __name__ == "__main__":
    start = time.perf_counter()
    status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
    seconds = time.perf_counter() - start
    print(json.dumps([seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024]))
    sys.exit(status)
