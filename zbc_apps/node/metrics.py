"""`/metrics`, in Prometheus's text format."""

from collections.abc import Iterator

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from zbc_apps.node.devnet import Node
from zbc_apps.node.inputs import TheNode

_POOL_GAUGES = ("balance", "owed", "debts", "open_bets", "open_stakes", "max_payout", "budget")

router = APIRouter(include_in_schema=False)


class _NodeCollector(Collector):
    def __init__(self, node: Node) -> None:
        self._node = node

    def collect(self) -> Iterator[Metric]:
        metrics, mempool = self._node.module.metrics(), self._node.mempool
        for name, value in metrics.counters.items():
            yield CounterMetricFamily(f"zbc_apps_{name}", f"{_words(name)} since the ledger was opened.", value)
        for name, value in (metrics.gauges | ({"mempool_size": len(mempool.waiting())} if mempool else {})).items():
            yield GaugeMetricFamily(f"zbc_apps_{name}", f"{_words(name)}.", value)
        by_token = {name: {pool.token: getattr(pool, name) for pool in metrics.pools} for name in _POOL_GAUGES}
        by_token["loss_limit_room"] = {pool.token: pool.loss_limit.room for pool in metrics.pools if pool.loss_limit}
        for name, values in by_token.items():
            family = GaugeMetricFamily(f"zbc_apps_pool_{name}", f"{_words(name)} of a token's pool.", labels=["token"])
            for token, value in values.items():
                family.add_metric([str(token)], value)
            yield family


def _words(name: str) -> str:
    return name.replace("_", " ").capitalize()


@router.get("/metrics")
def get_metrics(node: TheNode) -> Response:
    return Response(generate_latest(_NodeCollector(node)), media_type=CONTENT_TYPE_LATEST)
