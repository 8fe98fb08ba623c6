"""Looking for the rules that give a node's record: each game's formula, and then the envelope."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import lru_cache
from itertools import count, islice, takewhile
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from zbc_apps.analysis.formulas import Formula, Sample, search
from zbc_apps.chain.recorded import Recording, Settlements
from zbc_apps.chain.replies import Json
from zbc_apps.consensus import pool
from zbc_apps.consensus.context import Context
from zbc_apps.consensus.hook import pay_winners
from zbc_apps.consensus.transition import apply_deposits, apply_genesis, check_header, trust_seed
from zbc_apps.consensus.validator import Candidate, Fault, check_room, inspect, trust_signature
from zbc_apps.errors import InputError, InvalidBlock
from zbc_apps.games.catalogue import game_named
from zbc_apps.games.game import MultiplierWager, Wager
from zbc_apps.games.tickets import Ticket
from zbc_apps.ledger.records import OpenBet, SealedBlock
from zbc_apps.ledger.store import Overlay
from zbc_apps.protocol.blocks import Block, Header
from zbc_apps.protocol.envelopes import ENVELOPES
from zbc_apps.protocol.events import EventKind
from zbc_apps.protocol.genesis import Genesis, require_games

MOST_LUCK = 1e-4
"""A fit counts only if the chance that it is luck is at most this."""
_LEAST_LUCK = 1e-99
"""No smaller chance is worked out."""

Progress = Callable[[str, int | None], AbstractContextManager[Callable[[int], None]]]
"""Given a stage's name and size, it gives a function that advances it."""


class Finding(NamedTuple):
    game: str
    bets: int
    verdict: Literal["agrees", "explained", "unexplained", "too_few"]
    formula: Formula | None = None
    luck: float | None = None
    undecided: Sequence[str] = ()
    more_bets: int | None = None


class Diagnosis(NamedTuple):
    games: list[Finding]
    envelopes: list[str] | None
    """Those that give the recorded payments; None if they could not be tried."""
    not_compared: list[str]

    @property
    def envelope(self) -> str | None:
        return self.envelopes[0] if self.envelopes and len(self.envelopes) == 1 else None

    @property
    def delay(self) -> int | None:
        """The one that all the games with a formula share."""
        delays = {each.formula.delay for each in self.games if each.formula}
        return delays.pop() if len(delays) == 1 else None

    def to_json(self, own_delay: int) -> Json:
        """A formula is given in words, as it departs from the game on a chain with that delay."""
        games = [
            each._asdict() | {"formula": "; ".join(each.formula.departures(own_delay) if each.formula else []) or None}
            for each in self.games
        ]
        return {"envelope": self.envelope, **self._asdict(), "games": games}


class _Chain:
    """The blocks by height, without their transactions, and the bets by app id."""

    def __init__(self, genesis: Genesis, blocks: Iterable[Block], advance: Callable[[int], None]) -> None:
        self.blocks, self.bets, self.placed_at = dict[int, Block](), dict[int, Candidate](), dict[int, int]()
        tip = SealedBlock.starting(genesis)
        for block in blocks:
            check_header(block.header, tip, trust_seed)
            tip = SealedBlock.of(block.header)
            self.blocks[tip.height] = replace(block, transactions=())
            for transaction in block.transactions:
                bet = inspect(transaction, genesis.rules_at(tip.height).games, trust_signature)
                if isinstance(bet, Fault):
                    raise InvalidBlock.at(tip.height, *bet)
                if isinstance(bet, Candidate) and bet.app_id not in self.bets:
                    self.bets[bet.app_id], self.placed_at[bet.app_id] = bet, tip.height
            advance(1)

    def draw_of(self, app_id: int, delay: int) -> Header | None:
        """None if it has no such bet, or ends first. As in the hook, a block of the bettor's own defers the draw."""
        if app_id not in self.bets:
            return None
        heights = takewhile(self.blocks.__contains__, count(self.placed_at[app_id] + delay))
        headers = (self.blocks[height].header for height in heights)
        return next((each for each in headers if each.producer_owner != self.bets[app_id].sender), None)


def diagnose(
    genesis: Genesis,
    blocks: Iterable[Block],
    recording: Recording,
    progress: Progress = lambda _stage, _size: nullcontext(lambda _amount: None),
) -> Diagnosis:
    """Signatures and proofs are taken on trust."""
    require_games(genesis.rules, *genesis.upgrades)
    own = genesis.rules.resolve_delay
    delays = own, own + 1, own - 1
    with progress("Reading", None) as advance:
        record, chain = recording.settlements(), _Chain(genesis, blocks, advance)
    samples: dict[str, list[Sample]] = {game: [] for game in genesis.rules.games.values()}
    for app_id, bet in chain.bets.items():
        if app_id in record.winnings and chain.draw_of(app_id, own):
            seeds = {delay: draw.seed for delay in delays if (draw := chain.draw_of(app_id, delay))}
            sample = Sample(app_id, bet.params, bet.stake, record.winnings[app_id], seeds)
            samples.setdefault(bet.game, []).append(sample)
    if not (compared := sum(map(len, samples.values()))):
        raise InputError(f"{recording.path} gives the winnings of no bet that this chain draws")
    games = []
    with progress("Trying formulas", compared) as advance:
        for game, its_samples in samples.items():
            games.append(judge(game, its_samples, delays))
            advance(len(its_samples))

    found, gaps = Diagnosis(games, None, []), []
    if beyond := len(record.winnings) - compared:
        gaps.append(f"{beyond:,} recorded bet{'s' * (beyond > 1)} that this chain does not draw")
    delay = found.delay or own
    try:
        if not all(chain.draw_of(app_id, delay) for app_id in record.winnings):
            raise _UnknownError("the record's payments rest on bets that this chain does not draw")
        if not (record.paid or record.instalments):
            raise _UnknownError("the record does not say what was paid")
        with progress("Trying envelopes", len(ENVELOPES) * len(chain.blocks)) as advance:
            payer = _Payer(chain, record, games, delay, advance)
            trials = {name: replace(genesis, rules=replace(genesis.rules, envelope=name)) for name in ENVELOPES}
            found = found._replace(envelopes=[name for name, trial in trials.items() if payer.fits(trial)])
    except _UnknownError as cause:
        gaps.append(f"the envelopes, as {cause}")
    return found._replace(not_compared=gaps)


def judge(game: str, samples: Sequence[Sample], delays: Sequence[int]) -> Finding:
    """The first delay is the chain's own."""
    samples = sorted(samples, key=lambda sample: len(sample.params or b""))  # single plays are the cheapest to try
    found = search(game, samples, delays)
    if not (fits := list(islice(found.fits, 2))):
        return Finding(game, len(samples), "unexplained")
    (formula, undecided), has_rivals = fits[0], len(fits) > 1
    is_own = not has_rivals and not formula.departures(delays[0])
    # Our own formula was named before the record was seen, so it needs no allowance for the others.
    luck = _luck(formula, samples, 1 if is_own else found.tried)
    if has_rivals or luck > MOST_LUCK:
        more = _more_bets(formula, samples, luck, found.at_most if has_rivals else 0)
        return Finding(game, len(samples), "too_few", more_bets=more)
    return Finding(game, len(samples), "agrees" if is_own else "explained", formula, luck, undecided)


def _luck(formula: Formula, samples: Sequence[Sample], tried: int) -> float:
    """A bound on the chance that one of so many formulas gives the record, if none has anything to do with it."""
    luck = float(tried)
    for sample, ticket in _with_tickets(formula, samples):
        unit, odds = _odds(ticket.wager, ticket.plays)
        total = sum(formula.multipliers(ticket, sample.seeds[formula.delay], sample.app_id))
        luck *= float(odds[total // unit] if isinstance(ticket.wager, MultiplierWager) else odds.max())
        if luck < _LEAST_LUCK:
            return _LEAST_LUCK
    return luck


def _more_bets(formula: Formula, samples: Sequence[Sample], luck: float, rivals: int) -> int:
    """Of the same kinds as those so far, or else single plays of the game's first selection."""
    tickets = [ticket for _, ticket in _with_tickets(formula, samples[:: 1 + len(samples) // 200])]
    kinds = [(each.wager, each.plays) for each in tickets] or [
        (next(iter(game_named(formula.game).wagers.values())), 1)
    ]
    odds = [_odds(*kind)[1] for kind in kinds]
    # On average a bet lowers log(luck) by its entropy, and spares a rival only if two draws of it pay the same.
    entropy = np.mean([-(each * np.log(each)).sum() for each in odds])
    thinning = np.mean([-np.log((each**2).sum()) for each in odds])
    to_beat_luck = math.log(luck / MOST_LUCK) / entropy
    to_lose_rivals = 2 * math.log(2 * rivals) / thinning if rivals else 0  # twice, as some share a die or a reel
    more = 1.5 * max(1, to_beat_luck, to_lose_rivals)  # the average would be enough only half the time
    return math.ceil(float(f"{more:.2g}"))


def _with_tickets(formula: Formula, samples: Iterable[Sample]) -> Iterator[tuple[Sample, Ticket]]:
    return ((sample, ticket) for sample in samples if (ticket := formula.ticket(sample.params)))


@lru_cache(maxsize=256)
def _odds(wager: Wager, plays: int) -> tuple[int, NDArray[Any]]:
    """A unit, in hundredths, and the chance that the plays' multipliers add up to each multiple of it."""
    rows = [(int(100 * chance.payout), float(chance.probability)) for chance in wager.chances()]
    unit = math.gcd(*(multiplier for multiplier, _ in rows)) or 1
    one = np.bincount([multiplier // unit for multiplier, _ in rows], [probability for _, probability in rows])
    size = plays * len(one)
    return unit, np.fft.irfft(np.fft.rfft(one, size) ** plays, size).clip(1e-12)  # below that, it is rounding noise


class _UnknownError(Exception):
    """Why the envelopes cannot be tried."""


class _Payer:
    """The module's own payouts, run on the recorded winnings, so that an unexplained game cannot hide the envelope."""

    def __init__(
        self, chain: _Chain, record: Settlements, games: Sequence[Finding], delay: int, advance: Callable[[int], None]
    ) -> None:
        self._chain, self._record, self._delay, self._advance = chain, record, delay, advance
        self._formulas = {each.game: each.formula for each in games if each.formula}
        self._placed = defaultdict[int, list[Candidate]](list)
        for app_id, bet in chain.bets.items():
            if app_id not in record.noops:
                self._placed[chain.placed_at[app_id]].append(bet)

    def fits(self, genesis: Genesis) -> bool:
        paid, instalments, record = Counter[int](), set(), self._record
        for height, app_id, amount in self._payments(genesis):
            paid[app_id] += amount
            if height in record.heights:
                instalments.add((height, app_id, amount))
        return instalments == record.instalments and all(paid[key] == amount for key, amount in record.paid.items())

    def _payments(self, genesis: Genesis) -> Iterator[tuple[int, int, int]]:
        effect, view = apply_genesis(genesis := replace(genesis, balances=None)), Overlay(None)
        due = defaultdict[int | None, list[OpenBet]](list)
        for height, block in self._chain.blocks.items():
            view.changes.update(effect.changes.new_values)
            context, wins = Context(view, height, genesis, latest=effect), defaultdict(list)
            context.loss_limit = None
            apply_deposits(context, block.deposits)
            for bet in self._placed.get(height, ()):
                if self._was_placed(context, bet):
                    pool.open_bet(context, opened := OpenBet(bet.app_id, bet.sender, bet.token, bet.stake, "", b""))
                    draw = self._chain.draw_of(bet.app_id, self._delay)
                    due[draw.height if draw else None].append(opened)
            context.state.due.clear()
            for opened in sorted(due.pop(height, ()), key=lambda bet: bet.app_id):
                winnings = self._winnings(self._chain.bets[opened.app_id], block.header.seed)
                pool.close_bet(context, opened, winnings)
                if winnings:
                    wins[opened.token].append((opened, winnings))
            pay_winners(context, wins)
            effect = context.state.finish(SealedBlock.of(block.header), None, b"", {})
            yield from ((height, each.app_id, each.amount) for each in effect.events if each.kind is EventKind.PAID)
            self._advance(1)

    def _was_placed(self, context: Context, bet: Candidate) -> bool:
        """One that the record does not name is open, left out, or a no-op."""
        if bet.app_id in self._record.winnings:
            return True
        ticket = self._formulas.get(bet.game, Formula(bet.game, self._delay)).ticket(bet.params)
        if ticket is None or bet.stake < ticket.smallest_stake:
            return False
        return check_room(context, ticket.wager, bet.token, bet.stake) is None

    def _winnings(self, bet: Candidate, seed: bytes) -> int:
        if (recorded := self._record.winnings.get(bet.app_id)) is not None:
            return recorded
        if (formula := self._formulas.get(bet.game)) and (ticket := formula.ticket(bet.params)):
            return formula.winnings(ticket, bet.stake, seed, bet.app_id)
        raise _UnknownError(f"bet {bet.app_id} has no record, and {bet.game} has no formula")
