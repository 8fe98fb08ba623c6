"""Making signed bets and proved blocks: for wallets, devnets and tests."""

from collections.abc import Sequence
from typing import Protocol

from zbc_apps.protocol.blocks import Block, Deposit, Header
from zbc_apps.protocol.genesis import require_games
from zbc_apps.protocol.parameters import Rules
from zbc_apps.protocol.words import parse_ticket
from zbc_apps.wire.accounts import EMPTY_ACCOUNT
from zbc_apps.wire.hashes import sha3
from zbc_apps.wire.primitives import ZBC, check_integer
from zbc_apps.wire.signatures import ED25519, Signer
from zbc_apps.wire.transaction import CREATE_APP, CreateApp, Head, Tail, encode_transaction, signing_digest
from zbc_apps.wire.vrf import prove_seed

_DEFAULT_RULES = Rules()
_NO_TAIL = Tail()


def sign_transaction(signer: Signer, genesis_hash: bytes, head: Head, tail: Tail = _NO_TAIL) -> bytes:
    unsigned = encode_transaction(head, tail)
    return unsigned + signer.sign(signing_digest(genesis_hash, unsigned))


def sign_bet(
    signer: Signer,
    genesis_hash: bytes,
    bet: str,
    *,
    stake: int,
    timestamp: int,
    token: int = ZBC,
    plays: int = 1,
    fee: int | None = None,
    message: bytes = b"",
    rules: Rules = _DEFAULT_RULES,
) -> bytes:
    """A signed CreateApp for a bet such as `roulette red`. `rules` give its app type and the default fee."""
    require_games(rules)
    ticket = parse_ticket(bet, plays)
    check_integer("stake", stake, plays)
    body = CreateApp(rules.app_type(ticket.game), check_integer("token", token), stake, 1, ticket.params).encode()
    fee = rules.min_fee if fee is None else check_integer("fee", fee, 0)
    head = Head(CREATE_APP, 1, check_integer("timestamp", timestamp), signer.account, EMPTY_ACCOUNT, body, fee)
    return sign_transaction(signer, genesis_hash, head, Tail(message=message))


class Parent(Protocol):
    """A `Genesis`, a `Tip` or a `Header`."""

    @property
    def height(self) -> int: ...
    @property
    def hash(self) -> bytes: ...
    @property
    def seed(self) -> bytes: ...


class Producer:
    """A node key and its owner. Its seeds and proofs are real; its block hashes are not ZooBC's."""

    def __init__(self, key: bytes, owner: bytes) -> None:
        self.public_key = ED25519.payload(key)
        self.owner = owner
        self._key = key

    def produce(
        self, parent: Parent, timestamp: int, transactions: Sequence[bytes] = (), deposits: Sequence[Deposit] = ()
    ) -> Block:
        seed, proof = prove_seed(self._key, parent.seed)
        summary = " ".join([str(timestamp), *(f"{deposit.token}:{deposit.amount}" for deposit in deposits)])
        header = Header(
            height=parent.height + 1,
            hash=sha3(b"".join([parent.hash, seed, self.owner, sha3(summary.encode()), *map(sha3, transactions)])),
            previous_hash=parent.hash,
            timestamp=timestamp,
            seed=seed,
            proof=proof,
            producer_key=self.public_key,
            producer_owner=self.owner,
        )
        return Block(header, transactions, deposits)
