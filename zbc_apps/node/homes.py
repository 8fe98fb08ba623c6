"""A CometBFT node's home: writing one for each validator of a new network, and reading one back."""

import hashlib
import json
import re
import secrets
import time
import tomllib
from base64 import b64encode
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from zbc_apps.chain import values
from zbc_apps.chain.chain_files import genesis_record, read_genesis_record
from zbc_apps.chain.output import Output, writing
from zbc_apps.chain.signing import Producer
from zbc_apps.errors import InputError, quoted
from zbc_apps.node.application import LARGEST_TRANSACTION, Validator
from zbc_apps.node.directory import new_genesis
from zbc_apps.protocol.genesis import Genesis, require_games
from zbc_apps.wire.signatures import ED25519, Signer

_FUNDED_KEYS = 5
_CONSENSUS_PARAMETERS = {
    "block": {"max_bytes": str(2**20), "max_gas": "-1"},
    "evidence": {"max_age_num_blocks": "100000", "max_age_duration": str(48 * 3600 * 10**9), "max_bytes": str(2**16)},
    "validator": {"pub_key_types": ["ed25519"]},
}
_CONFIG = """\
# The engine's defaults hold for every setting that is not here.
proxy_app = "tcp://127.0.0.1:{abci}"
log_level = "error"

[rpc]
laddr = "tcp://127.0.0.1:{rpc}"

[p2p]
laddr = "tcp://{listen}:{p2p}"
persistent_peers = "{peers}"
persistent_peers_max_dial_period = "5s"
pex = false
addr_book_strict = false
allow_duplicate_ip = true

[mempool]
max_tx_bytes = {largest}

[consensus]
timeout_commit = "{pause}ms"

[zbc_apps]
api_port = {api}
"""


class Home:
    def __init__(self, path: Path) -> None:
        self.path, config = path, path / "config"
        try:
            settings = tomllib.loads((config / "config.toml").read_text("utf-8-sig"))
            self.abci_port = int(settings["proxy_app"].rpartition(":")[2])
            self.api_port = int(settings["zbc_apps"]["api_port"])
            self.rpc: str = settings["rpc"]["laddr"].replace("tcp://", "http://")
            pause = re.fullmatch(r"([\d.]+)(m?)s", settings.get("consensus", {}).get("timeout_commit", ""))
            self.block_time = float(pause[1]) / (1000 if pause[2] else 1) if pause else 1.0
            self.app_state = json.loads((config / "genesis.json").read_bytes())["app_state"]
            self.validators = {
                values.data(each["address"]): Validator(
                    values.data(each["producer_key"]), values.account(each["owner"])
                )
                for each in self.app_state["validators"]
            }
        except (OSError, LookupError, AttributeError, TypeError, ValueError) as error:
            raise InputError(f"{path} is not a home as `cometbft init` makes one: {error!r}") from None
        self.genesis = _checked(read_genesis_record(self.app_state))

    def producer(self) -> Producer | None:
        """None for a follower."""
        if not (path := self.path / "config" / "producer_key").exists():
            return None
        with values.located(str(path)):
            key = values.sized_data(32)(path.read_text("utf-8-sig", "replace"))
        if (owner := dict(self.validators.values()).get(ED25519.payload(key))) is None:
            raise InputError(f"{path} is not the producer key of a validator in genesis.json")
        return Producer(key, owner)


def make_homes(
    directory: Path, count: int, port: int, genesis: Genesis | None, block_time: float, hosts: Sequence[str]
) -> list[Home]:
    """With no genesis, the chain is like a devnet's, and the keys that it funds are written to `keys`."""
    _check_plan(directory, count, port, hosts)
    if genesis is None:
        funded = [secrets.token_bytes(32) for _ in range(_FUNDED_KEYS)]
        genesis = new_genesis([Signer(key).account for key in funded])
        _write(directory / "keys", "\n".join(key.hex() for key in funded), Output.SECRET)
    node_keys, consensus_keys, producer_keys = ([secrets.token_bytes(32) for _ in range(count)] for _ in range(3))
    shared = _engines_genesis(_checked(genesis), consensus_keys, producer_keys)
    ports, names = range(port, port + 10 * count, 10), hosts or ["127.0.0.1"] * count
    peers = ",".join(
        f"{_address(key).lower()}@{f'[{name}]' if ':' in name else name}:{first}"
        for key, name, first in zip(node_keys, names, ports, strict=True)
    )
    common = {"peers": peers, "pause": round(block_time * 1000), "largest": LARGEST_TRANSACTION}
    homes = [directory / f"node{number}" for number in range(count)]
    for home, first, node, consensus, producer in zip(
        homes, ports, node_keys, consensus_keys, producer_keys, strict=True
    ):
        own = {"p2p": first, "rpc": first + 1, "abci": first + 2, "api": first + 3}
        _write(home / "config/config.toml", _CONFIG.format(listen="0.0.0.0" if hosts else "127.0.0.1", **own, **common))
        _write(home / "config/genesis.json", shared)
        _write(home / "config/node_key.json", _key_record(node), Output.SECRET)
        _write(home / "config/priv_validator_key.json", _key_record(consensus), Output.SECRET)
        _write(home / "config/producer_key", producer.hex(), Output.SECRET)
        _write(home / "data/priv_validator_state.json", {"height": "0", "round": 0, "step": 0}, Output.SECRET)
    return [Home(home) for home in homes]


def _check_plan(directory: Path, count: int, port: int, hosts: Sequence[str]) -> None:
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise InputError(f"{directory} is not an empty directory, and keys are never replaced; give a new one")
    if len(hosts) not in (0, count):
        raise InputError(f"give one --host for each of the {count} nodes, not {len(hosts)}")
    for name in hosts:
        if not re.fullmatch(r"[A-Za-z0-9._-]+|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*", name):
            raise InputError(f"{quoted(name)} is not a machine's name or address; give it with no port")
    if port + 10 * (count - 1) + 3 > 65535:
        raise InputError(f"{count} nodes need ports above 65535; give a lower --port")


def _checked(genesis: Genesis) -> Genesis:
    if genesis.balances is None:
        raise InputError("the genesis has no balances, so nobody could pay for a bet on this network")
    if genesis.height:  # the engine could not safely recover from a crash in its first block
        raise InputError(f"the genesis is at height {genesis.height}, and a network must start at 0")
    if genesis.timestamp > time.time() + 365 * 86400:
        raise InputError("the genesis's timestamp is over a year away, and the engine would sleep until then")
    require_games(genesis.rules, *genesis.upgrades)
    return genesis


def _engines_genesis(genesis: Genesis, consensus_keys: list[bytes], producer_keys: list[bytes]) -> dict[str, Any]:
    """Each producer key's own account is its node's owner."""
    validators = [
        {"address": _address(key), "producer_key": ED25519.payload(other).hex(), "owner": Signer(other).account.hex()}
        for key, other in zip(consensus_keys, producer_keys, strict=True)
    ]
    start = datetime.fromtimestamp(max(int(time.time()), genesis.timestamp), UTC)
    return {
        "genesis_time": f"{start:%Y-%m-%dT%H:%M:%SZ}",
        "chain_id": f"zbc-apps-{genesis.genesis_hash[:8].hex()}",
        "initial_height": "1",
        "consensus_params": _CONSENSUS_PARAMETERS,
        "validators": [{"pub_key": _key_record(key)["pub_key"], "power": "1"} for key in consensus_keys],
        "app_state": genesis_record(genesis) | {"validators": validators},
    }


def _address(key: bytes) -> str:
    return hashlib.sha256(ED25519.payload(key)).digest()[:20].hex().upper()


def _key_record(key: bytes) -> dict[str, Any]:
    public = ED25519.payload(key)
    return {
        "address": _address(key),
        "pub_key": {"type": "tendermint/PubKeyEd25519", "value": b64encode(public).decode()},
        "priv_key": {"type": "tendermint/PrivKeyEd25519", "value": b64encode(key + public).decode()},
    }


def _write(path: Path, content: str | dict[str, Any], kind: Output = Output.REPORT) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with writing(path, kind) as out:
        out.write((content.rstrip() if isinstance(content, str) else json.dumps(content, indent=2)).encode() + b"\n")
