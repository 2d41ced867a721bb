"""Times an extension on the SDK's library, which cannot share a process with the Python package.

`python sdk_process.py LIBRARY FILE` reads a `Call` of rows/cpp.py from FILE, and puts the result there.
Then, for each number of seconds on its input, it calls for that long and prints the best time.
"""

import sys
import time

import torch

if __name__ == "__main__":
    library, file = sys.argv[1:]
    torch.ops.load_library(library)
    extension, namespace, name, arguments = torch.load(file)
    torch.ops.load_library(extension)
    operator = getattr(getattr(torch.ops, namespace), name)
    torch.save(operator(*arguments), file)
    for line in sys.stdin:
        times, deadline = [], time.perf_counter() + float(line)
        while (start := time.perf_counter()) < deadline:
            operator(*arguments)
            times.append(time.perf_counter() - start)
        print(min(times), flush=True)
