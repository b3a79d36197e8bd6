"""One job on several threads, with a progress bar and Ctrl-C."""

import os
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

from fokkerplanck.progress import progress


def thread_count() -> int:
    """What ``NUMBA_NUM_THREADS`` says, or else the cores that this process may use."""
    asked = os.environ.get("NUMBA_NUM_THREADS", "")
    if asked.isdigit():
        return max(1, int(asked))
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_threads(
    job: Callable[[], None], threads: int, done: Callable[[], float], halt: Callable[[], None]
) -> None:
    """Run `job` on each thread. After a failure or an interrupt, `halt` must make all return."""
    with progress("particles") as report, ThreadPoolExecutor(threads) as pool:
        try:
            futures = [pool.submit(job) for _ in range(threads)]
            while True:
                finished, running = wait(futures, 0.1, FIRST_EXCEPTION)
                for future in finished:
                    future.result()
                if not running:
                    return
                report(done())
        finally:
            halt()
