"""What a bettor is shown: the odds before a bet, and its draw afterwards."""

from collections import Counter
from collections.abc import Iterator
from fractions import Fraction

from tests.kit import EXTRA_GAMES, app_id, bet, genesis
from tests.make_vectors.recording import Case, Script, require
from tests.model import rule_for
from zbc_apps.protocol.words import parse_ticket

_ONE_OF_EACH = {
    "ZooBC's six games": (("dice over", "coin tails", "roulette black", "slots", "lottery 7", "crash 1.50"), {}),
    "the extra games": (("plinko 9 high", "andar-bahar bahar", "aliquot square 1.25"), EXTRA_GAMES),
}


def draws() -> Iterator[Case]:
    for name, (all_words, extra_games) in _ONE_OF_EACH.items():
        chain = Script(f"a receipt gives each step of its draw: {name}", genesis(extra_games=extra_games))
        chain.add(*(bets := [bet(words, 1000, plays=3) for words in all_words]))
        chain.idle()
        for transaction in bets:
            chain.expect(draw=chain.ask("bet", app_id=str(app_id(transaction)))["draw"])
        yield chain.done()


def odds() -> Iterator[Case]:
    """A pay table's figures can all be right while its rows are wrong, so these give the rows."""
    for words, game, period in (
        ("slots", 19, 8**3),
        ("plinko 8 low", "plinko", 2**8),
        ("andar-bahar andar", "andar-bahar", 20_825),
        ("aliquot linear step 12", "aliquot", 2**12),
    ):
        chain, found = Script(f"{words}: the chance of each payout"), Counter()
        rows = [
            {key: row[key] for key in ("payout", "probability")} for row in chain.ask("odds", bet=words)["outcomes"]
        ]
        for row in rows:
            found[100 * Fraction(row["payout"])] += period * Fraction(row["probability"])
        _, multiplier = rule_for(game, parse_ticket(words).params)
        require(found, Counter(map(multiplier, range(period))), words)
        chain.expect(outcomes=rows)
        yield chain.case
