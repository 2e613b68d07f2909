"""Makes this folder a worker: `python harness/python`."""

import sys

if sys.version_info < (3, 11):  # noqa: UP036
    sys.exit(f"the Python contenders need Python 3.11 or later, not {sys.version.split()[0]}")

from ztbench_worker.server import serve

serve()
