"""A file's blocks at heights that the ledger has passed. A hash is opaque here, so it does not show that the file's
block is the one that was applied.
"""

from zbc_apps.chain.ahead import Verdicts
from zbc_apps.consensus.transition import check_header, verify_seed
from zbc_apps.consensus.validator import HOSTS_OWN, Candidate, Fault, inspect, trust_signature
from zbc_apps.errors import ErrorCode, InputError, InvalidBlock
from zbc_apps.host.history import History
from zbc_apps.ledger import schema
from zbc_apps.ledger.records import SealedBlock
from zbc_apps.ledger.state import State
from zbc_apps.protocol.blocks import Block, Header
from zbc_apps.protocol.genesis import Genesis


def check_held(state: State, genesis: Genesis, block: Block, trust: bool) -> None:
    header = block.header
    held, solo = History(state, genesis).block(header.height), list(block.transactions)
    if solo != held.transactions:
        games = genesis.rules_at(header.height).games
        solo = [each for each in solo if inspect(each, games, trust_signature) is not HOSTS_OWN]
    if (SealedBlock.of(held.header), held.transactions, held.deposits) != (
        SealedBlock.of(header),
        solo,
        list(block.deposits),
    ):
        raise InputError(
            f"block {header.height} has the hash of one that the ledger holds, but other contents. "
            "If the file is right, roll back below that block, or replay into a new ledger",
            height=header.height,
        )
    if header.proof not in (None, held.header.proof) and not trust:
        check_header(header, state.block(header.height - 1), verify_seed)


def check_proofs(header: Header, parent: SealedBlock, verdicts: Verdicts) -> None:
    """All that applying the block on trust left out."""
    check_header(header, parent, verdicts.is_proved)
    for position, inspection in enumerate(verdicts.inspections):
        if isinstance(inspection, Fault):
            raise InvalidBlock.at(header.height, inspection.code, f"transaction {position}: {inspection.cause}")


def check_pruned(state: State, genesis: Genesis, block: Block, parent: SealedBlock | None) -> None:
    """The ledger still knows the last few pruned headers, and where every app id was mined. `parent` is the file's."""
    header, games = block.header, genesis.rules_at(block.header.height).games
    held = state.get(schema.BLOCKS, header.height)
    bets = (inspect(transaction, games, trust_signature) for transaction in block.transactions)
    if (
        (held is not None and held.hash != header.hash)
        or (parent is not None and parent.hash != header.previous_hash)
        or not all(
            any((seen.height, seen.position) == (header.height, position) for seen in sightings or ())
            for position, bet in enumerate(each for each in bets if isinstance(each, Candidate))
            for sightings in [state.get(schema.SIGHTINGS, bet.app_id)]
        )
    ):
        cause = f"the chain forks from the ledger at or below height {header.height}, which has been pruned"
        raise InputError(cause, code=ErrorCode.ROLLBACK_TOO_DEEP, height=header.height)
