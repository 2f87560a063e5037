"""Progress of long steps. The library is silent unless someone listens."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TypeAlias

Advance: TypeAlias = Callable[[], None]
Listener: TypeAlias = Callable[[str, int | None], AbstractContextManager[Advance]]

_listener: ContextVar[Listener | None] = ContextVar("riskset_progress", default=None)


def step(description: str, total: int | None = None) -> AbstractContextManager[Advance]:
    """Announce a step. Call what it yields after each of its `total` parts."""
    listener = _listener.get()
    return listener(description, total) if listener else nullcontext(lambda: None)


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """Send the steps taken inside the block to `listener`; None silences them."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def show_progress() -> Iterator[None]:
    """Draw the steps taken inside the block on standard error."""
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True, highlight=False, markup=False)
    display = bars.Progress(
        bars.SpinnerColumn(),
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(bar_width=24),
        bars.TimeElapsedColumn(),
        console=console,
        transient=True,
        disable=not (console.is_terminal or console.is_jupyter),
    )

    @contextmanager
    def draw(description: str, total: int | None) -> Iterator[Advance]:
        if display.disable and not display.tasks:  # A log gets one line per outer step.
            console.print(f"{description}...")
        task = display.add_task(description, total=total)
        try:
            yield lambda: display.advance(task)
        finally:
            display.remove_task(task)

    with display, listening(draw):
        yield
