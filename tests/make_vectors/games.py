"""Draws, outcomes, rounding and pay tables."""

from collections.abc import Iterable, Iterator

from tests.make_vectors.recording import Case, simple_case
from zbc_apps.games.andar_bahar import BOOST_DRAWS, RACES
from zbc_apps.games.catalogue import BUILT_IN_GAMES
from zbc_apps.games.draw import WORDS, splitmix64
from zbc_apps.protocol.words import parse_ticket
from zbc_apps.wire.hashes import sha512
from zbc_apps.wire.primitives import MAX, MIN

_SCATTERED = (WORDS - 1, *splitmix64(1, 24))


def draws() -> Iterator[Case]:
    for state, count in ((0, 5), (1234567, 5), (WORDS - 1, 1), (2**63, 99)):
        yield simple_case(
            f"splitmix64: {count} from {state}", "splitmix64", "published", {"state": str(state), "count": count}
        )
    for app_id, plays in ((0, 1), (1, 2), (-1, 3), (MIN, 1), (MAX, 100)):
        given = {"seed": sha512(b"%d" % app_id).hex(), "app_id": str(app_id), "plays": plays}
        yield simple_case(f"draw: {plays} plays of app id {app_id}", "draw", "published", given)


def _play(
    name: str, words: Iterable[int], stake: int = 10**8, plays: int = 1, bet: str = "", **intended: object
) -> Case:
    ticket = parse_ticket(bet or name.partition(":")[0], plays)
    given = {"game": ticket.game, "params": ticket.params.hex(), "stake": str(stake), "words": list(map(str, words))}
    return simple_case(name, "play", "chosen", given, valid=True, **intended)


def _params(game: str, params: str, valid: bool) -> Case:
    name = f"{game}: params {params or '(none)'} are {'valid' if valid else 'malformed'}"
    return simple_case(name, "play", "chosen", {"game": game, "params": params}, valid=valid)


def outcomes() -> Iterator[Case]:
    for bet, period in (("dice under", 36), ("coin heads", 2), ("roulette red", 37), ("lottery 42", 100)):
        yield _play(f"{bet}: every outcome, then large words", [*range(period), *_SCATTERED])
    for bet, winners in (
        ("dice over", [11, 35]),
        ("dice lucky 7", [5, 30]),
        ("coin tails", [1]),
        ("roulette black", [2, 35]),
    ):
        yield _play(f"{bet}: winners beside losers", [0, *winners, 10, 36])
    for bet, word in (
        ("dice total 2", 0),
        ("dice total 12", 35),
        ("dice total 5", 3),
        ("roulette 0", 37),
        ("roulette 36", 36),
    ):
        yield _play(f"{bet}: the winner and its neighbours", [max(0, word - 1), word, word + 1, word + 2])
    yield _play("lottery 0: the winner and its neighbours", [99, 100, 101])
    yield _play("lottery 99: the winner and its neighbours", [98, 99, 100])
    yield _play("slots: three sevens", [511, 1023], winnings=str(100 * 10**8))
    yield _play("slots: each other triple", range(0, 511, 73), winnings=str(7 * 15 * 10**8))
    yield _play(
        "slots: a pair in each place, and two sevens", [0o011, 0o101, 0o110, 0o077], winnings=str(4 * 180_000_000)
    )
    yield _play("slots: no two alike, then large words", [0o012, 0o765, *_SCATTERED])
    for bet in ("crash 1.01", "crash 1.98", "crash 2.28", "crash 10"):
        edge = 2**52 - 99 * 2**52 // parse_ticket(bet).wager.cap_multiplier << 12
        yield _play(
            f"{bet}: a point equal to the target wins",
            [edge],
            winnings=str(parse_ticket(bet).wager.cap_multiplier * 10**6),
        )
        yield _play(f"{bet}: the word below loses", [edge - 1], winnings="0")
    yield _play("crash 2: the lowest, the highest and large words", [0, 4095, 2**57, *_SCATTERED])
    yield _play("roulette black: every pocket", range(37), winnings=str(18 * 2 * 10**8))
    yield from _rounding()
    yield from _extra_games()
    yield from _selections()


def _rounding() -> Iterator[Case]:
    yield _play("coin heads: a stake of 1 wins 1", [0], stake=1, winnings="1")
    yield _play("coin heads: 51 wins 100, not 100.98", [0], stake=51, winnings="100")
    yield _play("coin heads: each play rounds down alone", [0, 0, 0], stake=3, plays=3, winnings="3")
    yield _play("coin heads: the stake's remainder is not played", [0, 0, 0], stake=302, plays=3, winnings="594")
    yield _play("lottery 1: winnings past 2^53 are exact", [1], stake=10**17 + 1, winnings=str(9 * 10**18 + 90))


def _extra_games() -> Iterator[Case]:
    yield _play("plinko 8 low: each bucket", [2**rights - 1 for rights in range(9)])
    yield _play("plinko 16 high: both edges, then large words", [0, 2**16 - 1, 2**16, *_SCATTERED])
    yield _play("plinko 9 medium: large words", _SCATTERED)
    last_of_each_length = [RACES - (51 - cards) * (50 - cards) * (49 - cards) // 6 - 1 for cards in range(1, 50)]
    for bet in ("andar", "bahar", "46-49", "6-10"):
        yield _play(f"andar-bahar {bet}: the last race of each length", last_of_each_length)
    boosts = [
        RACES * (first + 10 * second + 90 * boost)
        for first, second in ((0, 0), (1, 0), (9, 8))
        for boost in range(0, 400, 21)
    ]
    yield _play("andar-bahar 1-5: each boost, in either place", [*boosts, RACES * BOOST_DRAWS, *_SCATTERED])
    for bet in ("linear step 6", "square step 12", "cube 1.25", "linear 1.75", "cube 2.50"):
        yield _play(
            f"aliquot {bet}: the carry runs through the plays", [0, 0x0F0, 0xB0B, *_SCATTERED], stake=20 * 28, plays=28
        )
    yield _play("aliquot cube 1.75: a large stake", _SCATTERED[:5], plays=5)


def _selections() -> Iterator[Case]:
    malformed = {
        "dice": ["", "00", "0001", "0101", "0207", "0301", "030d", "0400"],
        "coin": ["", "02", "0000", "0065", "00ff", "000101"],
        "roulette": ["0025", "0102", "0200"],
        "slots": ["00", "65", "0101"],
        "lottery": ["", "64"],
        "crash": ["65", "6400", "e903", "0065"],
        "plinko": ["0700", "1100", "0804"],
        "andar-bahar": ["0c"],
        "aliquot": ["0000", "0400", "0105"],
    }
    for game, all_params in malformed.items():
        yield from (_params(game, params, valid=False) for params in all_params)
    for game, params in (("coin", "0001"), ("coin", "0164"), ("slots", ""), ("slots", "02"), ("crash", "e80364")):
        yield _params(game, params, valid=True)
    for bet, plays, params in (("coin tails", 1, "01"), ("slots", 2, "02"), ("crash 10", 100, "e80364")):
        yield simple_case(f"{bet}: params for {plays}", "params", "chosen", {"bet": bet, "plays": plays}, params=params)
    for game in BUILT_IN_GAMES:
        yield simple_case(f"{game}: every valid selection", "selections", "chosen", {"game": game})


def pay_tables() -> Iterator[Case]:
    published = [wager.name for game in ("dice", "coin", "slots") for wager in BUILT_IN_GAMES[game].wagers.values()]
    published += ["roulette red", "roulette black", "roulette 0", "lottery 7", "crash 1.01", "crash 10.00"]
    chosen = [
        wager.name for game in ("plinko", "andar-bahar", "aliquot") for wager in BUILT_IN_GAMES[game].wagers.values()
    ]
    for basis, bets in (("published", published), ("chosen", chosen)):
        yield from (simple_case(bet, "pay_table", basis, {"bet": bet}) for bet in bets)
