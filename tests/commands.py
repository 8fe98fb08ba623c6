"""Running the real command, and looking into its files."""

import json
import re
import resource
import signal
import subprocess
import sys
import tarfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from zbc_apps.ledger import schema
from zbc_apps.ledger.binding import plyvel

ZBC_APPS = [sys.executable, "-m", "zbc_apps"]
PROJECT = Path(__file__).parents[1]


class Output(NamedTuple):
    status: int
    out: str
    err: str


def start(*arguments, **options):
    return subprocess.Popen([*ZBC_APPS, *map(str, arguments)], **options)


def finish(*arguments, **options):
    done = subprocess.run([*ZBC_APPS, *map(str, arguments)], capture_output=True, timeout=120, **options)
    assert b"Traceback" not in done.stderr
    return Output(done.returncode, done.stdout.decode(errors="replace"), done.stderr.decode())


def capped():
    """For `preexec_fn`: 256 MiB of memory, and 8 seconds of a processor."""
    resource.setrlimit(resource.RLIMIT_DATA, (2**28, 2**28))
    resource.setrlimit(resource.RLIMIT_CPU, (8, 8))


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def dump(directory):
    """Every record of a closed ledger, apart from those that count its writes."""
    with plyvel.DB(str(directory)) as database:
        return {key: value for key, value in database if key[:1] not in (schema.WRITES.letter, schema.MARKERS.letter)}


@contextmanager
def full_disk(directory):
    """The next write to a LevelDB there gets only a few bytes in."""
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max(directory.glob("*.log")).stat().st_size + 50, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def code_block(page, containing):
    """The one fenced block of a page of the manual that has this text."""
    blocks = re.findall(r"```\w+\n(.*?)```", (PROJECT / "docs" / page).read_text(), re.DOTALL)
    (found,) = [block for block in blocks if containing in block]
    return found


def unpack(path, directory):
    """A stored fixture's files, which lie at the top of its archive."""
    with tarfile.open(path) as archive:
        for member in archive:
            (directory / member.name).write_bytes(archive.extractfile(member).read())
    return directory
