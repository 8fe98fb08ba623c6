"""Accounts, transactions and chains for the tests and the vectors. All of it is deterministic."""

from dataclasses import replace
from itertools import count

from zbc_apps import ZBC, Block, Genesis, Module, Rules
from zbc_apps.chain.signing import Producer, sign_transaction
from zbc_apps.protocol.words import parse_ticket
from zbc_apps.wire import secp256k1
from zbc_apps.wire.accounts import EMPTY_ACCOUNT, AccountType
from zbc_apps.wire.hashes import keccak, sha3
from zbc_apps.wire.primitives import COIN
from zbc_apps.wire.signatures import Signer
from zbc_apps.wire.transaction import (
    CREATE_APP,
    CreateApp,
    Head,
    Tail,
    encode_transaction,
    signing_digest,
    transaction_id,
)
from zbc_apps.wire.vrf import prove_seed

GENESIS_HASH = sha3(b"zbc-apps vectors")
NOW = 1_700_000_000
FEE = 2_500_000
POOL = 1000 * COIN
EXTRA_GAMES = {"plinko": 200, "andar-bahar": 201, "aliquot": 202}

ALICE = Signer(sha3(b"alice"))
BOB = Signer(sha3(b"bob"), AccountType.ETHEREUM)
HOUSE_KEY = sha3(b"house node")
HOUSE = Producer(HOUSE_KEY, Signer(sha3(b"house")).account)
RIVAL = Producer(sha3(b"rival node"), Signer(sha3(b"rival")).account)
ALICE_NODE = Producer(sha3(b"alice node"), ALICE.account)


def genesis(pool=POOL, balances=None, upgrades=(), height=0, **rules):
    return Genesis(
        genesis_hash=GENESIS_HASH,
        height=height,
        hash=sha3(b"start") if height else b"",
        timestamp=NOW,
        seed=sha3(b"seed"),
        pool=pool if isinstance(pool, dict) else {ZBC: pool},
        balances=balances,
        rules=Rules(**rules),
        upgrades=upgrades,
    )


def app(words="coin heads", stake=COIN, token=ZBC, plays=1):
    ticket = parse_ticket(words, plays)
    return CreateApp(Rules(extra_games=EXTRA_GAMES).app_type(ticket.game), token, stake, 1, ticket.params)


def signed(body, signer=ALICE, nonce=0, escrow=None, chain=GENESIS_HASH, **head):
    """Any transaction, well-formed or not. `head` overrides the envelope's fields."""
    body = body if isinstance(body, bytes) else body.encode()
    envelope = Head(CREATE_APP, 1, NOW, signer.account, EMPTY_ACCOUNT, body, FEE)._replace(**head)
    return sign_transaction(signer, chain, envelope, Tail(escrow, b"%d" % nonce if nonce else b""))


def bet(words="coin heads", stake=COIN, token=ZBC, plays=1, **envelope):
    return signed(app(words, stake, token, plays), **envelope)


def app_id(transaction):
    return transaction_id(sha3(transaction))


def flip(data, index=-1):
    changed = bytearray(data)
    changed[index] ^= 1
    return bytes(changed)


def with_high_s(transaction):
    """An Ethereum signature's mirror image, which recovers the same key."""
    s, v = int.from_bytes(transaction[-33:-1]), transaction[-1]
    return transaction[:-33] + (secp256k1.ORDER - s).to_bytes(32) + bytes([27 + 28 - v])


def twins():
    """Two validly signed bets with different hashes and one app id.

    A parallel collision search over the message found them, in about 2^32 tries. With 1 as both
    the private key and the ECDSA nonce, a signature costs one addition.
    """
    signer = Signer((1).to_bytes(32), AccountType.ETHEREUM)
    r = 0x79BE667EF9DCBBAC55A06295CE870B07029BFCDB2DCE28D959F2815B16F81798
    for message in (7600431606835950628, 10493765430085955712):
        head = Head(CREATE_APP, 1, NOW, signer.account, EMPTY_ACCOUNT, app().encode(), FEE)
        unsigned = encode_transaction(head, Tail(message=message.to_bytes(8, "little")))
        s = (int.from_bytes(keccak(signing_digest(GENESIS_HASH, unsigned))) + r) % secp256k1.ORDER
        transaction = unsigned + r.to_bytes(32) + s.to_bytes(32) + b"\x1b"
        yield with_high_s(transaction) if s > secp256k1.ORDER // 2 else transaction


class Chain:
    """A module, and the blocks that it has been given."""

    def __init__(self, start=None, location=None, bank=None):
        self.genesis = start or genesis()
        self.module = Module(location, self.genesis, bank=bank)
        self.blocks = []

    def next_block(self, *transactions, deposits=(), producer=HOUSE, time=None, **header):
        tip = self.module.tip
        block = producer.produce(tip, tip.timestamp if time is None else time, transactions, deposits)
        return Block(replace(block.header, **header), transactions, deposits)

    def apply(self, block):
        result = self.module.apply_block(block)
        self.blocks.append(block)
        return result

    def add(self, *transactions, **options):
        return self.apply(self.next_block(*transactions, **options))

    def idle(self, blocks=2, **options):
        return [self.add(**options) for _ in range(blocks)][-1]

    def rollback(self, height):
        self.module.rollback(height)
        del self.blocks[height - self.genesis.height :]

    def lucky(self, words="coin heads", stake=COIN, wins=True, where=lambda app_id: True, **options):
        """A bet for the next block that wins, or loses, if the house produces until its draw."""
        seed = self.module.tip.seed
        for _ in range(self.genesis.rules.resolve_delay + 1):
            seed, _ = prove_seed(HOUSE_KEY, seed)
        ticket = parse_ticket(words, options.get("plays", 1))
        for nonce in count(1000 * self.module.tip.height + 1):
            transaction = bet(words, stake, nonce=nonce, **options)
            if bool(ticket.winnings(stake, seed, app_id(transaction))) == wins and where(app_id(transaction)):
                return transaction
        raise AssertionError("unreachable")

    def pool(self, token=ZBC):
        return self.module.read().pool(token)

    def bet(self, transaction):
        return self.module.read().bet(sha3(transaction))
