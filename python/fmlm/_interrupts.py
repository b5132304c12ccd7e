"""Holds Ctrl-C back from the moments at which it would lose work."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self


class Interrupts:
    """In a ``with`` block, Ctrl-C waits for the next `allowed` block, or for the end."""

    def __init__(self) -> None:
        self._allowed = self._pending = False
        # Only the main thread gets signals, and a program's own handler is left in charge.
        self._in_charge = (
            threading.current_thread() is threading.main_thread()
            and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        )

    def __enter__(self) -> Self:
        if self._in_charge:
            signal.signal(signal.SIGINT, self._handle)
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if self._in_charge:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        if self._pending and kind is None:
            raise KeyboardInterrupt

    @contextmanager
    def allowed(self) -> Iterator[None]:
        self._allowed = True
        try:
            if self._pending:
                self._handle()
            yield
        finally:
            self._allowed = False

    def _handle(self, *_: object) -> None:
        self._pending = not self._allowed
        if self._allowed:
            self._allowed = False
            raise KeyboardInterrupt
