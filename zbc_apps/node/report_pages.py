"""The explorer's pages for the house and the producers. They read the running books, and never the history."""

from typing import NamedTuple

from fastapi import APIRouter, Request, Response

from zbc_apps.analysis.books import Books
from zbc_apps.analysis.stats import stats_json
from zbc_apps.node.inputs import TheBookkeeper, read_integer
from zbc_apps.node.rendering import render

_DAYS_PER_PAGE = 31
_MOST_PRODUCERS = 200

router = APIRouter(include_in_schema=False)


class Coverage(NamedTuple):
    """Which blocks a page's totals cover."""

    first: int
    last: int
    tip: int
    is_pruned: bool


def coverage(books: Books) -> Coverage:
    return Coverage(books.first_height, books.height, books.reader.tip.height, books.reader.is_pruned)


@router.get("/house")
def house_page(request: Request, bookkeeper: TheBookkeeper, token: str = "", page: str = "0") -> Response:
    start = max(0, read_integer(page, "a page")) * _DAYS_PER_PAGE
    with bookkeeper.books() as books:
        by_game, covered = stats_json("game", books.by_game.items()), coverage(books)
        totals = sorted(by_game["totals"], key=lambda row: row["token"] != "0")
        shown = read_integer(token or (totals[0]["token"] if totals else "0"), "a token")
        days = stats_json("day", (each for each in books.by_day.items() if each[0][1] == shown))["stats"][::-1]
    return render(
        request,
        "house",
        coverage=covered,
        totals=totals,
        token=str(shown),
        games=[row for row in by_game["stats"] if row["token"] == str(shown)],
        days=days[start : start + _DAYS_PER_PAGE],
        page=start // _DAYS_PER_PAGE,
        has_older=len(days) > start + _DAYS_PER_PAGE,
    )


@router.get("/producers")
def producers_page(request: Request, bookkeeper: TheBookkeeper) -> Response:
    with bookkeeper.books() as books:
        (height, report), covered = bookkeeper.fairness(books), coverage(books)
    return render(request, "producers", coverage=covered._replace(last=height), report=report, most=_MOST_PRODUCERS)
