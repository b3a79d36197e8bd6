"""A run, shared out among this process's threads or the workers of an executor."""

import os
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from functools import lru_cache
from typing import Any

import cloudpickle
import numpy as np

from fokkerplanck.particles.blocks import Carrier, Share
from fokkerplanck.particles.kernels import streams
from fokkerplanck.particles.origins import Supply
from fokkerplanck.particles.program import Program
from fokkerplanck.particles.recorders import Recorder
from fokkerplanck.particles.schedule import Schedule
from fokkerplanck.progress import progress

DRAWN = 1 << 18  # starting coordinates drawn at a time
LARGEST_SHARE = 1 << 21  # coordinates in the output of one task
TASKS = 128  # that an executor is given at a time
_UNPACKING = threading.Lock()


def thread_count() -> int:
    """What ``NUMBA_NUM_THREADS`` says, or else the cores that this process may use."""
    asked = os.environ.get("NUMBA_NUM_THREADS", "")
    if asked.isdigit():
        return max(1, int(asked))
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def record(
    recorder: Recorder,
    program: Program,
    supply: Supply,
    schedule: Schedule,
    particles: int,
    generator: np.random.Generator,
    executor: Executor | None = None,
) -> None:
    """Run the particles past `recorder`. How the work is shared out changes no digit."""
    # A function that NumPy runs holds the GIL, and need not be safe to share.
    threads = thread_count() if program.compiled else 1
    tasks, ahead = (TASKS, TASKS) if executor else (16 * threads, 3 * threads)
    blocks, stop = -(-particles // program.width), np.zeros(1, bool)
    numbers = program.width * program.problem.box.dimension * len(schedule.stops)
    size = max(1, min(blocks // tasks, LARGEST_SHARE // numbers))
    parcel = _pack(program, schedule, recorder.blank()) if executor else b""
    pending: deque[tuple[Future[Any], Carrier, slice]] = deque()

    def collect() -> None:
        future, _, columns = pending[0]
        while not wait([future], 0.1).done:
            report((columns.start / program.width + sum(job[1].done for job in pending)) / blocks)
        recorder.merge(columns, future.result())
        report(columns.stop / particles)
        pending.popleft()

    with progress("particles") as report, ThreadPoolExecutor(threads) as pool:
        try:
            for share in _shares(program, supply, particles, size, generator):
                carrier = Carrier(program, schedule, share, stop)
                columns = slice(share.first, share.first + len(share.points))
                if executor:
                    future = executor.submit(_work, parcel, share)
                else:
                    future = pool.submit(carrier.fill, recorder.part(columns))
                pending.append((future, carrier, columns))
                if len(pending) >= ahead:
                    collect()
            while pending:
                collect()
        finally:
            stop[0] = True
            for future, _, _ in pending:
                future.cancel()


def _shares(
    program: Program, supply: Supply, particles: int, size: int, generator: np.random.Generator
) -> Iterator[Share]:
    """Of at most `size` blocks. The noise does not depend on what the start draws."""
    starts, noise = map(np.random.default_rng, generator.integers(2**63, size=(2, 4)))
    width = program.width
    batch = width * max(1, DRAWN // (width * program.problem.box.dimension))
    for first in range(0, particles, batch):
        points, births = supply.draw(min(batch, particles - first), starts)
        states = streams.seeded(noise, -(-len(points) // width))
        for k in range(0, len(states), size):
            some = slice(k * width, (k + size) * width)
            yield Share(first + some.start, points[some], births[some], states[k : k + size])


def _pack(program: Program, schedule: Schedule, blank: Callable[[int], Recorder]) -> bytes:
    # The token keeps a worker from taking this run for an earlier one.
    return bytes(cloudpickle.dumps((program, schedule, blank, program.fingerprint(), uuid.uuid4())))


@lru_cache(maxsize=4)
def _unpack(parcel: bytes) -> tuple[Program, Schedule, Callable[[int], Recorder]]:
    program, schedule, blank, fingerprint, _ = cloudpickle.loads(parcel)
    if not np.allclose(program.fingerprint(), fingerprint, rtol=1e-9, atol=0, equal_nan=True):
        raise ValueError(
            "a function of the problem gives other values on a worker. A function that can be "
            "imported travels by name, without the globals that you have changed: put those in "
            "a closure, or call cloudpickle.register_pickle_by_value on its module."
        )
    return program, schedule, blank


def _work(parcel: bytes, share: Share) -> Recorder:
    """What a worker runs."""
    with _UNPACKING:
        program, schedule, blank = _unpack(parcel)
    return Carrier(program, schedule, share, np.zeros(1, bool)).fill(blank(len(share.points)))
