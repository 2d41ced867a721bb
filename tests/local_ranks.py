"""Starts ranks that talk over loopback."""

import os
import subprocess
import sys

LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"


def run_ranks(size, arguments_of, environment_of=lambda rank: {}):
    """Run one Python for each rank to its end, and give their exit statuses."""
    shared = os.environ | {"GLOO_SOCKET_IFNAME": LOOPBACK, "OMP_NUM_THREADS": "1"}
    processes = [
        subprocess.Popen([sys.executable, *map(str, arguments_of(rank))], env=shared | environment_of(rank))
        for rank in range(size)
    ]
    try:
        return [process.wait(900) for process in processes]
    finally:
        for process in processes:
            process.kill()
