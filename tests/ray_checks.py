"""What the tests on Ray share."""

import ipaddress
import time
from contextlib import suppress

import psutil


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def assert_loopback(root):
    """Every socket that a process of Ray's under `root` listens on, or has connected."""
    processes, listening = [], 0
    for process in root.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if "ray" in (command := " ".join(process.cmdline())):
                processes.append(process)
                assert "dashboard.py" not in command.split("--")[0]
                for socket in process.net_connections():
                    listening += socket.status == psutil.CONN_LISTEN
                    for end in filter(None, (socket.laddr, socket.raddr)):
                        address = ipaddress.ip_address(end.ip.removeprefix("::ffff:"))
                        assert address.is_loopback, (command, socket)
    assert listening >= 5
    return processes
