"""Standard streams that are closed, or that nobody reads."""

import os
import sys


def replace_closed_streams() -> None:
    """Otherwise the next file that is opened, perhaps the ledger's, would take a closed stream's place."""
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            discard_stream(descriptor)
            setattr(sys, name, os.fdopen(descriptor, "w" if descriptor else "r"))


def discard_stream(descriptor: int) -> None:
    if (null := os.open(os.devnull, os.O_RDWR)) != descriptor:
        os.dup2(null, descriptor)
        os.close(null)
    os.set_inheritable(descriptor, True)
