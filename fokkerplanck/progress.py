"""A progress bar on standard error for work that lasts."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

DELAY = 2.0  # seconds of silence before a bar appears


@contextmanager
def progress(label: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the fraction done. ``TQDM_DISABLE=1`` hides the bar."""
    started = time.monotonic()
    bar: Any = None

    def report(fraction: float) -> None:
        nonlocal bar
        if bar is None and time.monotonic() - started >= DELAY:
            # Imported late: most answers take less time than this import.
            from tqdm.auto import tqdm

            layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}"
            bar = stack.enter_context(tqdm(total=1.0, desc=label, leave=False, bar_format=layout))
        if bar is not None:
            bar.update(min(max(fraction, 0.0), 1.0) - bar.n)

    with ExitStack() as stack:
        yield report
