"""`/metrics`, for Prometheus. Every server reports the whole deployment, from the database."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from rollout.runtime.meter import BUCKETS
from rollout.store import metrics
from rollout.store.database import Database

Values = Mapping[str, Mapping[str, float]]

GAUGES = {
    "episodes_queued": ("run", "Episodes that wait for a worker."),
    "episodes_running": ("run", "Episodes that workers hold."),
    "units_ready": ("run", "Units that no trainer has acknowledged yet."),
    "staleness": ("run", "Versions by which the oldest of those units lags the policy."),
    "workers": ("policy", "Workers whose lease holds."),
    "worker_slots": ("policy", "Episodes that those workers can play at once."),
    "policy_version": ("policy", "The current version of the weights."),
}
COUNTERS = {
    "episodes_ended": ("status", "Episodes that workers have ended."),
    "tokens": ("kind", "Tokens of ended episodes, sampled or added as context."),
    "faults": ("kind", "Attempts that were lost."),
    "takeovers": ("phase", "Attempts that went on under another worker."),
    "verdicts": ("verdict", "Audits of ended episodes."),
}
HISTOGRAMS = {
    "engine_seconds": "One model call.",
    "tool_seconds": "One tool call.",
    "sandbox_wait_seconds": "An episode's wait for its sandbox.",
    "grade_seconds": "Grading an episode.",
}


async def serve_metrics(database: Database, _: web.Request) -> web.Response:
    values = await database.transact(metrics.totals) | await database.transact(metrics.gauges)
    body = generate_latest(_Snapshot(values))
    return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})


@dataclass(frozen=True, slots=True)
class _Snapshot:
    values: Values

    def collect(self) -> Iterator[Metric]:
        for kind, described in ((GaugeMetricFamily, GAUGES), (CounterMetricFamily, COUNTERS)):
            for name, (label, about) in described.items():
                family = kind(f"rollout_{name}", about, labels=[label])
                for key, value in self.values.get(name, {}).items():
                    family.add_metric([key], value)
                yield family
        for name, about in HISTOGRAMS.items():
            seen = self.values.get(name, {})
            counts = accumulate(seen.get(bucket, 0) for bucket in BUCKETS)
            buckets = list(zip(BUCKETS, counts, strict=True))
            yield HistogramMetricFamily(f"rollout_{name}", about, buckets, seen.get("sum", 0))
