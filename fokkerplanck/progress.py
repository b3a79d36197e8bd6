"""A progress bar on standard error for work that lasts."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

DELAY = 2.0  # seconds of silence before a bar appears
_OUTER: ContextVar[Callable[[float | None, str], None] | None] = ContextVar("bar", default=None)


@contextmanager
def progress(label: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the fraction done. ``TQDM_DISABLE=1`` hides the bar."""
    if (outer := _OUTER.get()) is not None:
        # One bar is enough: inner work only keeps the outer one alive.
        yield lambda fraction: outer(None, f"{label} {fraction:.0%}")
        return
    started = time.monotonic()
    bar: Any = None

    def report(fraction: float | None, inner: str = "") -> None:
        nonlocal bar
        if bar is None and time.monotonic() - started >= DELAY:
            # Imported late: most answers take less time than this import.
            from tqdm.auto import tqdm

            layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
            settings: dict[str, Any] = {"leave": False, "miniters": 0, "mininterval": 0.5}
            bar = stack.enter_context(tqdm(total=1.0, desc=label, bar_format=layout, **settings))
        if bar is not None:
            bar.set_postfix_str(inner, refresh=False)
            bar.update(0 if fraction is None else max(min(fraction, 1.0) - bar.n, 0))

    with ExitStack() as stack:
        stack.callback(_OUTER.reset, _OUTER.set(report))
        yield report
