"""The rules for the nine games, written naively and apart from the module: plain lists, searched afresh each time.

It takes signatures, proofs and headers on trust, and borrows only the transaction's parser and Stake's Plinko tables.
"""

import copy
import math
import struct
from fractions import Fraction
from functools import cache
from hashlib import sha3_256

from zbc_apps.games.plinko import pay_table
from zbc_apps.wire.transaction import parse_transaction

MAX = 2**63 - 1
RED = [1, 3, 5, 7, 9, 12, 14, 16, 18, 19, 21, 23, 25, 27, 30, 32, 34, 36]
SELECTION_SIZES = {16: 2, 17: 1, 18: 2, 19: 0, 20: 1, 21: 2, "plinko": 2, "andar-bahar": 1, "aliquot": 2}
BUCKET_PAYS = [270, 340, 430, 570, 800, 1200, 2000, 3800, 10500, 75000]


class Invalid(Exception):
    pass


def le64(number):
    return number.to_bytes(8, "little", signed=True)


def splitmix64(state):
    while True:
        state = z = (state + 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ (z >> 27)) * 0x94D049BB133111EB % 2**64
        yield z ^ (z >> 31)


def rule_for(game, selection):
    """The cap's multiplier, and a function from a word to a multiplier; or None."""
    a, b = [*selection, 0, 0][:2]
    if game == 16 and ((a < 3 and b == 0) or (a == 3 and 2 <= b <= 12)):
        pays = [228, 228, 570][a] if a < 3 else 3420 // (6 - abs(7 - b))
        return pays, lambda w: pays * [(t := w % 6 + w // 6 % 6 + 2) < 7, t > 7, t == 7, t == b][a]
    if game == 17 and a < 2:
        return 198, lambda w: 198 * (w % 2 == a)
    if game == 18 and a == 0 and b <= 36:
        return 3600, lambda w: 3600 * (w % 37 == b)
    if game == 18 and a == 1 and b < 2:
        return 3600, lambda w: 200 * (w % 37 > 0 and (w % 37 in RED) == (b == 0))
    if game == 19:
        return 5000, lambda w: 5000 if w % 512 == 511 else [1500, 180, 0][len(set(f"{w % 512:03o}")) - 1]
    if game == 20 and a < 100:
        return 9000, lambda w: 9000 * (w % 100 == a)
    if game == 21 and 101 <= (target := a + 256 * b) <= 1000:
        return target, lambda w: target * (99 * 2**52 // (2**52 - (w >> 12)) >= target)
    if game == "plinko" and 8 <= a <= 16 and b < 4:
        table = pay_table(a, ["low", "medium", "high", "expert"][b])
        return table[0], lambda w: table[f"{w:064b}"[-a:].count("1")]
    if game == "andar-bahar" and a < 12:
        return [190, 200, *(5 * pays for pays in BUCKET_PAYS)][a], lambda w: andar_bahar(a, w)
    if game == "aliquot" and 1 <= a <= 3 and b < 5:
        return math.ceil(max(aliquot(a, b))), lambda w: aliquot(a, b)[w % 4096]
    return None


def andar_bahar(bet, w):
    race, cards = w % 20825, 1
    while race >= math.comb(51 - cards, 2):
        race, cards = race - math.comb(51 - cards, 2), cards + 1
    if bet < 2:
        return [190 * (cards % 2), 200 * (1 - cards % 2)][bet]
    buckets, boosts, w = list(range(10)), [2] * 13 + [3] * 5 + [5] * 2, w // 20825
    boosted = {buckets.pop(w % 10): boosts[w // 90 % 20], buckets.pop(w // 10 % 9): boosts[w // 1800 % 20]}
    return BUCKET_PAYS[bet - 2] * boosted.get(bet - 2, 1) * (bet - 2 == (cards - 1) // 5)


@cache
def aliquot(power, policy):
    """What each of the 4,096 rounds pays, in hundredths."""
    u = [sum(d for d in range(1, n) if n % d == 0) for n in range(1, 17)]
    scores = [abs(a - 2 * b + c) ** power for a in u for b in u for c in u]
    threshold, last_step = [math.inf, math.inf, 125, 175, 250][policy], 6 if policy == 0 else 12

    def play(rounds, step):
        quote = 97 * Fraction(sum(rounds), len(rounds)) / Fraction(sum(scores), 4096)
        if quote == 0 or quote >= threshold or step == last_step:
            return [quote] * len(rounds)
        return play(rounds[: len(rounds) // 2], step + 1) + play(rounds[len(rounds) // 2 :], step + 1)

    return play(scores, 0)


class Model:
    def __init__(self, genesis):
        self.genesis = genesis
        self.height, self.root = genesis.height, genesis.genesis_hash
        self.pools, self.base = dict(genesis.pool), dict(genesis.pool)
        self.balances = None
        if genesis.balances is not None:
            self.balances = {(a, t): amount for a, held in genesis.balances.items() for t, amount in held.items()}
        self.hashes, self.bets, self.fees, self.deposited = [], [], 0, {}
        self.events = [(1, 0, token, amount) for token, amount in sorted(self.pools.items())]
        self.seal(genesis.hash)

    def after(self, block):
        model = copy.copy(self)
        model.pools, model.balances = dict(self.pools), copy.copy(self.balances)
        model.hashes, model.bets = list(self.hashes), [dict(bet) for bet in self.bets]
        model.height, model.events, model.base = self.height + 1, [], dict(self.base)
        limits = (each.rule("loss_limit_basis_points") for each in (self, model))
        if model.height % self.rule("envelope_window") == 0 or len(set(limits)) > 1:
            model.base = {token: max(0, self.secured(token)) for token in self.pools}
        for deposit in block.deposits:
            held = sum(amount for (_, token), amount in (model.balances or {}).items() if token == deposit.token)
            if deposit.amount <= 0 or model.pools.get(deposit.token, 0) + held + deposit.amount > MAX:
                raise Invalid("bad_deposit")
            model.pools[deposit.token] = model.pools.get(deposit.token, 0) + deposit.amount
            model.base[deposit.token] = model.base.get(deposit.token, 0) + deposit.amount
            model.deposited = model.deposited | {deposit.token: model.deposited.get(deposit.token, 0) + deposit.amount}
            model.events.append((1, 0, deposit.token, deposit.amount))
        for transaction in block.transactions:
            model.transact(transaction, block.header.timestamp)
        model.draw(block.header)
        for token in sorted(model.pools):
            model.pay(token)
        model.seal(block.header.hash)
        return model

    def rules_so_far(self):
        return [self.genesis.rules, *(each for each in self.genesis.upgrades if each.height <= self.height)]

    def rule(self, name):
        return [value for each in self.rules_so_far() if (value := getattr(each, name, None)) is not None][-1]

    def secured(self, token):
        bets = (bet for bet in self.bets if bet["token"] == token)
        at_risk = sum(bet["reserve"] if bet["drawn"] is None else bet["won"] - bet["paid"] for bet in bets)
        return self.pools.get(token, 0) - at_risk

    def games(self):
        games = {number: number for number in range(16, 22)}
        for each in self.rules_so_far():
            games |= {number: name for name, number in each.extra_games.items()}
        return games

    def move(self, account, token, amount):
        if self.balances is not None:
            self.balances[account, token] = self.balances.get((account, token), 0) + amount
            if self.balances[account, token] < 0:
                raise Invalid("insufficient_balance")

    def transact(self, transaction, now):
        if transaction[:4] != b"\x18\0\0\0":
            return
        head, tail = parse_transaction(transaction)
        if not head.body or head.body[0] not in self.games():
            return
        digest = sha3_256(transaction).digest()
        app_id = int.from_bytes(digest[:8], "little", signed=True)
        if not -3600 <= now - head.timestamp <= min(head.expiry or 3600, 86400):
            raise Invalid("expired_transaction")
        if digest in self.hashes:
            raise Invalid("duplicate_transaction")
        self.hashes.append(digest)
        self.move(head.sender, 0, -head.fee)
        self.fees += head.fee
        game, token, stake, seats, size = struct.unpack("<BqqBH", head.body[:20].ljust(20, b"\xff"))
        game = self.games()[game]
        selection, rest = head.body[20:][: SELECTION_SIZES[game]], head.body[20 + SELECTION_SIZES[game] :]
        plays = rest[0] if len(rest) == 1 else 0 if rest else 1
        rule = len(selection) == SELECTION_SIZES[game] and rule_for(game, selection)
        alone = seats == 1 and len(head.body) == 20 + size and len(head.recipient) == 4 and not tail.escrow
        pool = self.pools.get(token, 0)
        reserve = stake * (200 if (game, selection[:1]) == (18, b"\1") else rule[0]) // 100 if rule else 0
        limit, base = self.rule("loss_limit_basis_points"), self.base.get(token, 0)
        failures = [
            not (alone and rule and 1 <= plays <= 100),
            stake < plays,
            any(bet["id"] == app_id for bet in self.bets),
            bool(rule) and stake * rule[0] // 100 > pool * self.rule("cap_basis_points") // 10000,
            pool + stake > MAX,
            limit > 0 and self.secured(token) + stake - reserve < base - base * limit // 10000,
        ]
        if any(failures):
            self.events.append((3, app_id, 0, failures.index(True) + 1))
            return
        self.move(head.sender, token, -stake)
        self.pools[token] += stake
        self.events.append((2, app_id, token, stake))
        bet = {"id": app_id, "account": head.sender, "token": token, "stake": stake, "plays": plays, "pays": rule[1]}
        self.bets.append(
            bet
            | {
                "game": game,
                "reserve": reserve,
                "placed": self.height,
                "drawn": None,
                "won": 0,
                "paid": 0,
                "paid_at": None,
            }
        )

    def draw(self, header):
        for bet in sorted(self.bets, key=lambda bet: bet["id"]):
            if bet["drawn"] is not None or self.height - bet["placed"] < self.rule("resolve_delay"):
                continue
            if bet["account"] == header.producer_owner:
                self.events.append((4, bet["id"], bet["token"], 0))
                continue
            r = int.from_bytes(sha3_256(b"zbc-apps" + header.seed + le64(bet["id"]) + le64(0)).digest()[:8], "little")
            stream = splitmix64(r)
            words = [r] + [next(stream) for _ in range(bet["plays"] - 1)]
            wins = [Fraction(bet["stake"] // bet["plays"] * bet["pays"](word), 100) for word in words]
            bet["won"] = int(sum(wins)) if bet["game"] == "aliquot" else sum(map(int, wins))
            bet["drawn"] = self.height
            self.events.append((5, bet["id"], bet["token"], bet["won"]))

    def pay(self, token):
        bets, edge = [bet for bet in self.bets if bet["token"] == token], self.height - self.rule("envelope_window")
        stakes = sum(bet["stake"] for bet in bets if bet["placed"] > edge)
        paid = sum(bet["paid"] for bet in bets if bet["paid"] and bet["paid_at"] > edge)
        budget = min(
            self.pools[token], {"gross": stakes, "net": max(0, stakes - paid), "none": MAX}[self.rule("envelope")]
        )
        for bet in sorted(bets, key=lambda bet: (bet["drawn"] == self.height, bet["id"])):
            if amount := min(budget, bet["won"] - bet["paid"]):
                budget -= amount
                self.pools[token] -= amount
                self.move(bet["account"], token, amount)
                bet["paid"], bet["paid_at"] = bet["paid"] + amount, self.height
                self.events.append((6, bet["id"], token, amount))

    def seal(self, block_hash):
        packed = b"".join(bytes([number]) + b"".join(map(le64, rest)) for number, *rest in self.events)
        self.root = sha3_256(b"zbc-apps/root" + self.root + le64(self.height) + block_hash + packed).digest()
