"""Keeping BLAS to one thread while the solvers run.

Their products are small, and the waiting threads of NumPy's and SciPy's copies fight for cores.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401 - its BLAS must be loaded before the libraries are looked for
from threadpoolctl import ThreadpoolController

_LOCK = threading.Lock()
_HOLDERS: list[Any] = []  # the limit is the whole process's, so the last to leave lifts it
_controller = cache(ThreadpoolController)


@contextmanager
def one_thread() -> Iterator[None]:
    with _LOCK:
        _HOLDERS.append(_HOLDERS[0] if _HOLDERS else _controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _LOCK:
            limit = _HOLDERS.pop()
            if not _HOLDERS:
                limit.restore_original_limits()
