"""A node of a CometBFT network: the application, with the engine as its child."""

import os
import re
import shutil
import subprocess
import threading
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace

import httpx

from zbc_apps import AppsError, Database, ErrorCode, Genesis, InputError, LedgerBusy, Refused, open_database
from zbc_apps.node import abci
from zbc_apps.node.application import CODES, Application, check_size
from zbc_apps.node.directory import start_host, stored_genesis
from zbc_apps.node.homes import Home
from zbc_apps.node.view import FullNode

_INSTALL = "`go install github.com/cometbft/cometbft/cmd/cometbft@v0.38.25`, and put Go's bin directory on the PATH"
_SECONDS_TO_STOP = 10
_SECONDS_UNTIL_STALE = 15


class NetworkNode(FullNode):
    def __init__(self, home: Home, application: Application, rpc: httpx.Client) -> None:
        super().__init__(application.host, application.mempool, dict(home.validators.values()))
        self.block_time = home.block_time
        self.seconds_until_stale = _SECONDS_UNTIL_STALE + 2 * home.block_time  # a block is dated by the one before
        self._home, self._rpc = home, rpc
        self._halted: tuple[int, str] | None = None

    def troubles(self) -> dict[str, str]:
        """After a consensus failure the engine lives on, and makes no more blocks."""
        is_halted = self._halted and self._halted[0] == self.module.tip.height
        return super().troubles() | ({"halted": self._halted[1]} if self._halted and is_halted else {})

    def run_engine(self, stop: threading.Event, warn: Callable[[str], None]) -> None:
        """Until `stop` is set. Raises if the engine stops first."""
        log = self._home.path / "engine.log"
        with open(log, "a", buffering=1, encoding="utf-8") as out, _engine(self._home, "start") as engine:
            threading.Thread(target=_stop_together, args=[engine, stop], daemon=True).start()
            errors: list[str] = []
            for line in engine.stdout or ():
                with suppress(OSError):  # a full disk is for the ledger and the engine to report
                    out.write(line)
                self._notice_a_halt(line, warn)
                errors = [line] if re.search("ERROR|panic:|error in proxyAppConn", line) else errors
        if not stop.wait(0.1):  # Ctrl-C reaches both
            cause = "".join(f": {line.strip()[:500]}" for line in errors)
            raise AppsError(f"the engine stopped with status {engine.returncode}{cause}. Its log is {log}")

    def _notice_a_halt(self, line: str, warn: Callable[[str], None]) -> None:
        """One proposer's block with another app hash proves nothing. One that the network has committed does."""
        is_failure = "CONSENSUS FAILURE" in line
        has_forked = "wrong Block.Header.AppHash" in line and (is_failure or "module=blocksync" in line)
        if (is_failure or has_forked) and "halted" not in self.troubles():
            height = self.module.tip.height
            cause = (
                "its app hash is not the network's. If it missed an upgrade, run it again with the right --genesis"
                if has_forked
                else "the engine's consensus has failed; see engine.log"
            )
            self._halted = height, f"this node has halted after block {height}: {cause}"
            warn(self._halted[1])

    def _offer(self, transaction: bytes) -> bool:
        check_size(transaction)  # the engine's own refusal would not say which rule it broke
        call = {"jsonrpc": "2.0", "id": 0, "method": "broadcast_tx_sync", "params": [b64encode(transaction).decode()]}
        try:
            reply = self._rpc.post("/", json=call).json()
        except (httpx.HTTPError, ValueError) as error:
            raise LedgerBusy(f"this node's engine does not answer ({error}); try again") from None
        if "error" in reply:
            if "already exists in cache" in (cause := reply["error"].get("data", "")):
                return False
            raise LedgerBusy(
                f"the engine did not take it: {cause}", code=ErrorCode.MEMPOOL_FULL if "full" in cause else None
            )
        if number := reply["result"]["code"]:
            code = ErrorCode(CODES[number - 1])
            raise (LedgerBusy if code is ErrorCode.MEMPOOL_FULL else Refused)(reply["result"]["log"], code=code)
        return True


@contextmanager
def open_node(home: Home, genesis: Genesis | None) -> Iterator[NetworkNode]:
    """The application, listening for its engine. `genesis` adds upgrades, which the ledger then remembers."""
    with _engine(home, "version") as engine:
        if not (version := engine.communicate()[0].strip()).startswith("0.38."):
            raise InputError(f"the cometbft on the PATH is version {version[:40]}, not 0.38. Run {_INSTALL}")
    producer, directory = home.producer(), home.path / "ledger"
    with ExitStack() as stack:
        database = stack.enter_context(open_database(directory, in_a_ledger=True))
        host = start_host(database, directory, _level_with(genesis, home, database))
        application = Application(host, home.app_state, home.validators, producer)
        stack.enter_context(closing(application.mempool))
        server = stack.enter_context(abci.Server(home.abci_port, application))
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        stack.callback(server.shutdown)
        yield NetworkNode(
            home, application, stack.enter_context(httpx.Client(base_url=home.rpc, trust_env=False, timeout=30))
        )


def _level_with(given: Genesis | None, home: Home, database: Database) -> Genesis:
    """The genesis to run under. If the latest block ran without an upgrade that was due, it is undone."""
    held = stored_genesis(database)
    genesis = replace(home.genesis, upgrades=(given or held or home.genesis).upgrades)
    if given and (differences := genesis.differences(replace(given, balances=given.balances or genesis.balances))):
        raise InputError(
            f"--genesis may only add upgrades, and it differs from this network's in {', '.join(differences)}"
        )
    if not held and not set(home.genesis.upgrades) <= set(genesis.upgrades):
        raise InputError("--genesis lacks, or changes, an upgrade that this network started with")
    if held:
        with start_host(database, home.path / "ledger", None) as host:
            height = host.tip.height
            missed = [each.height for each in genesis.until(height).upgrades if each not in held.upgrades]
            if missed == [height] and height and set(held.upgrades) <= set(genesis.upgrades):
                # The engine goes first, since doing that twice is harmless. It cannot roll back to height 0.
                with _engine(home, "rollback" if height > 1 else "reset-state") as engine:
                    said = engine.communicate()[0]
                if engine.returncode:
                    raise AppsError(f"the engine could not undo block {height}: {said.strip()[-500:]}")
                host.rollback(height - 1)
    return genesis


def _engine(home: Home, command: str) -> "subprocess.Popen[str]":
    if (program := shutil.which("cometbft")) is None:
        raise InputError(f"cometbft is not on the PATH. Install Go from https://go.dev/dl, run {_INSTALL}")
    # The engine would let these override its home and its settings.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("CMT", "TMHOME"))}
    return subprocess.Popen(
        [program, command, "--home", home.path.absolute()],
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )


def _stop_together(engine: "subprocess.Popen[str]", stop: threading.Event) -> None:
    stop.wait()
    engine.terminate()
    with suppress(subprocess.TimeoutExpired):
        engine.wait(_SECONDS_TO_STOP)
    engine.kill()
