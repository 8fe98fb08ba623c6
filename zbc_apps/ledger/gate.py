"""The way into LevelDB: it keeps calls apart from the closing, and turns the binding's errors into the module's."""

import threading
from collections.abc import Callable
from typing import Any

from zbc_apps.errors import AppsError, InputError, StorageError, log
from zbc_apps.ledger.binding import error_classes

# LevelDB reports a table that is missing or cut short as an I/O error.
_SIGNS_OF_DAMAGE = ("No such file", "Invalid argument")


class Gate:
    """Every call into LevelDB passes through here, as closing a database during one would crash the process.

    It takes no lock, because most calls are reads of a few microseconds. Adding to a list is atomic.
    """

    def __init__(self) -> None:
        self.closed = False
        self._handles: set[Any] = set()
        """The open snapshots and iterators. Held here, none can be freed by another thread during the closing."""
        self._inside: list[None] = []
        self._left = threading.Event()

    def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        self._inside.append(None)
        try:
            if self.closed:
                raise InputError("the ledger is closed")
            return function(*arguments)
        except _leveldb_errors() as error:
            raise translate(error) from error
        finally:
            self._inside.pop()
            if self.closed:
                self._left.set()

    def open(self, make_handle: Callable[[], Any]) -> Any:
        def make() -> Any:
            self._handles.add(handle := make_handle())
            return handle

        return self.call(make)

    def release(self, handle: Any) -> None:
        def close() -> None:
            handle.close()
            self._handles.discard(handle)

        try:
            self.call(close)
        except InputError:
            return  # the store's closing takes care of it

    def close(self) -> None:
        """Waits for the calls that are under way, and refuses all later ones."""
        self.closed = True
        while self._inside:
            self._left.wait(0.01)
            self._left.clear()
        while self._handles:
            self._handles.pop().close()


def _leveldb_errors() -> tuple[type[Exception], ...]:
    """A binding raises RuntimeError once its database is closed."""
    return (*error_classes(), RuntimeError)


def error_text(error: Exception) -> str:
    return " ".join(each.decode(errors="replace") if isinstance(each, bytes) else str(each) for each in error.args)


def translate(error: Exception) -> AppsError:
    text = error_text(error)
    if isinstance(error, RuntimeError):
        return InputError(f"the ledger's database is closed ({text})")
    if isinstance(error, error_classes("IOError")) and not any(sign in text for sign in _SIGNS_OF_DAMAGE):
        log.error("the disk failed: %s", text)
        return StorageError(f"the disk failed ({text}). Free or repair it, then reopen the ledger")
    return StorageError.damage(text)
