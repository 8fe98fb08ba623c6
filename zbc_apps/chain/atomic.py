"""Writing a file so that a failure leaves the old one, or none."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from zbc_apps.errors import InputError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """`-` is standard output."""
    if path == "-":
        yield sys.stdout.buffer
        return
    target = Path(path)
    if target.exists() and not target.is_file():
        with open_for_writing(target, "wb") as device:
            yield device
        return
    target = target.resolve()
    partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        with open_for_writing(partial, "wb", name=path) as out:
            yield out
            out.flush()
            os.fsync(out.fileno())
        partial.replace(target)
    finally:
        if partial.exists():
            partial.unlink()


def open_for_writing(path: str | os.PathLike[str], mode: str, name: object = None) -> BinaryIO:
    try:
        return open(path, mode)  # type: ignore[return-value]  # every mode used is binary
    except OSError as error:
        raise InputError(f"cannot write {name or path}: {error.strerror}") from None
