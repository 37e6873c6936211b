"""Keeps a peer's model in memory and takes a step for each request, so that taking turns costs no new start.

    peer_server.py SCRIPT [ARGUMENT...]

It runs in the peers' Python, and SCRIPT is one that ends by calling `common.measure`. A request is a line
of JSON with the step's arguments, and so is the reply.
"""

import importlib
import json
import math
import os
import resource
import runpy
import sys
import time
from collections.abc import Callable


def serve(
    _peer: str, version: str, _options: object, _parameters: int, step: Callable[..., float], **extra: object
) -> None:
    # Whatever the libraries print must not mix with the replies.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    for request in sys.stdin:
        start = time.perf_counter()
        loss = step(*json.loads(request))
        seconds = time.perf_counter() - start
        if not math.isfinite(loss):
            sys.exit(f"the loss is {loss}")
        # This leaves out the compilers that it starts.
        resident_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        reply = {"seconds": seconds, "resident_bytes": resident_bytes, "version": version}
        print(json.dumps(reply | extra), file=replies, flush=True)


if __name__ == "__main__":
    vars(importlib.import_module("common"))["measure"] = serve
    if os.environ.get("LINEAR_BY_ONEDNN"):
        importlib.import_module("onednn_linear").install()
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
