"""Blocks, invalid blocks, rollbacks, reopenings and snapshots, against the naive model."""

import io
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from tests.kit import ALICE, ALICE_NODE, BOB, EXTRA_GAMES, HOUSE, RIVAL, Chain, app, bet, flip, genesis, signed, twins
from tests.model import MAX, Invalid, Model
from zbc_apps import ZBC, Deposit, InputError, InvalidBlock, Module, Upgrade

ENVELOPES = st.sampled_from(["gross", "net", "none"])
TOKENS = st.sampled_from([ZBC, ZBC, ZBC, -3, 8])
BETS = st.builds(
    bet,
    words=st.sampled_from(
        [
            "coin heads",
            "crash 1.20",
            "crash 3",
            "dice over",
            "dice total 4",
            "roulette black",
            "slots",
            "lottery 3",
            "plinko 8 low",
            "andar-bahar 1-5",
            "aliquot linear 1.25",
        ]
    ),
    stake=st.integers(0, 400) | st.sampled_from([5000, 10**17]),
    token=TOKENS,
    plays=st.sampled_from([1, 1, 1, 3, 100]),
    signer=st.sampled_from([ALICE, BOB]),
    fee=st.integers(0, 3),
    nonce=st.integers(0, 10**6),
)
TRANSACTIONS = st.lists(
    st.one_of(*[BETS] * 12, st.sampled_from([*twins(), signed(app()._replace(seats=2))])), max_size=5
)
DEPOSITS = st.lists(st.builds(Deposit, TOKENS, st.integers(0, 3000) | st.just(MAX // 2)), max_size=1)


class LedgerMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.scratch = Path(tempfile.mkdtemp())
        self.chain = None

    @initialize(
        pool=st.sampled_from([500, 20_000, 10**10, MAX // 2]),
        funds=st.sampled_from([None, 3000, 10**18]),
        height=st.sampled_from([0, 1000]),
        envelopes=st.tuples(ENVELOPES, ENVELOPES),
        window=st.integers(1, 6),
        delay=st.integers(2, 3),
        cap=st.sampled_from([500, 10_000]),
        limits=st.tuples(*[st.sampled_from([0, 0, 500, 10_000])] * 2),
    )
    def open(self, pool, funds, height, envelopes, window, delay, cap, limits):
        balances = funds and {signer.account: {ZBC: funds, -3: funds} for signer in (ALICE, BOB)}
        rules = {"envelope": envelopes[0], "envelope_window": window, "resolve_delay": delay, "cap_basis_points": cap}
        upgrades = [
            Upgrade(height + 2, extra_games=EXTRA_GAMES),
            Upgrade(height + 7, envelope=envelopes[1], loss_limit_basis_points=limits[1]),
        ]
        start = genesis(
            {ZBC: pool, -3: 9000},
            balances,
            upgrades,
            height,
            rollback_depth=4,
            loss_limit_basis_points=limits[0],
            **rules,
        )
        self.directory = tempfile.mkdtemp(dir=self.scratch)
        self.chain, self.models, self.floor = Chain(start, self.directory), [Model(start)], height

    @rule(
        blocks=st.lists(
            st.tuples(TRANSACTIONS, DEPOSITS, st.sampled_from([HOUSE, RIVAL, ALICE_NODE])), min_size=1, max_size=4
        )
    )
    def add_blocks(self, blocks):
        for transactions, deposits, producer in blocks:
            block = self.chain.next_block(*transactions, deposits=deposits, producer=producer)
            try:
                model = self.models[-1].after(block)
            except Invalid as verdict:
                self.refuses(block, str(verdict))
                continue
            assert [event[:4] for event in self.chain.apply(block).events] == model.events
            self.models.append(model)
            self.floor = max(self.floor, model.height - 4)

    @rule(transaction=st.builds(bet, signer=st.sampled_from([ALICE, BOB]), nonce=st.integers(0, 10**6)))
    def add_invalid_block(self, transaction):
        self.refuses(self.chain.next_block(bet(stake=0, fee=0, nonce=-1), flip(transaction)), "bad_signature")

    def refuses(self, block, code):
        with pytest.raises(InvalidBlock) as caught:
            self.chain.apply(block)
        assert (caught.value.code, caught.value.height) == (code, block.header.height)

    @rule(depth=st.integers(0, 5))
    def roll_back(self, depth):
        height = self.models[-1].height - depth
        if height < self.floor:
            with pytest.raises(InputError, match="too deep"):
                self.chain.rollback(height)
        else:
            self.chain.rollback(height)
            del self.models[len(self.models) - depth :]

    @rule()
    def reopen(self):
        self.chain.module.close()
        self.chain.module = Module(self.directory, self.chain.genesis)

    @rule()
    def move_by_snapshot(self):
        fresh, stream = Chain(self.chain.genesis), io.BytesIO()
        for block in self.chain.blocks:
            fresh.apply(block)
        self.chain.module.read().export_snapshot(stream)
        self.chain.module.close()
        self.directory = tempfile.mkdtemp(dir=self.scratch)
        # The digest is a straight replay's, so this also shows that rollbacks left nothing behind.
        Module.import_snapshot(
            self.directory, io.BytesIO(stream.getvalue()), fresh.module.read().export_snapshot(None).digest
        )
        self.chain.module, self.floor = Module(self.directory, self.chain.genesis), self.models[-1].height

    @invariant()
    def agrees_with_the_model(self):
        reader, model = self.chain.module.read(), self.models[-1]
        assert (reader.tip.height, reader.tip.root) == (model.height, model.root)
        assert {pool.token: pool.balance for pool in reader.pools()} == model.pools
        placed = [(each.app_id, each.winnings, each.paid) for each in reader.bets() if not each.noop]
        assert placed == [(each["id"], each["won"], each["paid"]) for each in model.bets]
        for (account, token), amount in (model.balances or {}).items():
            assert reader.balances(account).get(token, 0) == amount
        assert self.chain.module.audit().mismatches == []

    def teardown(self):
        if self.chain:
            self.chain.module.close()
        shutil.rmtree(self.scratch)


TestLedgerMachine = LedgerMachine.TestCase
TestLedgerMachine.settings = settings(max_examples=settings().max_examples // 2, stateful_step_count=25)
