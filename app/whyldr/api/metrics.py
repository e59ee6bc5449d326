"""Prometheus metrics, summed over the workers."""

import os
import time
from collections import Counter as Tally
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import prometheus_client as prometheus
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from whyldr.service.scenarios import buffer, scenarios
from whyldr.service.serving.runtime import Service
from whyldr.service.versions import registry
from whyldr.store.records import jobs

_BUCKETS = (0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.5, 2, 10)
_COUNTED = prometheus.CollectorRegistry()
_LATENCY = prometheus.Histogram(
    "whyldr_request_seconds", "Time to answer", ["route", "status"], buckets=_BUCKETS, registry=_COUNTED
)
_LISTS = prometheus.Counter("whyldr_lists", "Lists given, by their source", ["source"], registry=_COUNTED)
_COUNTED.register(buffer.DROPPED_ROWS)
_SCENARIO_GAUGES = {"lists": "list_count", "clicks": "click_count", "conversions": "conversion_count", "value": "value"}
MAX_SCRAPE_DUTY_CYCLE = 0.1  # of a worker's time that goes on summing the impression log

latency = cache(_LATENCY.labels)
lists = cache(_LISTS.labels)


class Activity(NamedTuple):
    """What only Neo4j knows."""

    job_counts: Tally[str]  # by state
    has_rejected_version: bool
    scenario_metrics: list[dict[str, Any]]


class _ScenarioMetricsCache:
    def __init__(self) -> None:
        self._metrics: list[dict[str, Any]] = []
        self._expiry_time = 0.0

    def get_metrics(self, service: Service) -> list[dict[str, Any]]:
        if (start_time := time.monotonic()) > self._expiry_time and service.current:
            self._metrics = scenarios.compute_metrics(service.scenarios)
            self._expiry_time = start_time + (time.monotonic() - start_time) / MAX_SCRAPE_DUTY_CYCLE
        return self._metrics


_scenario_cache = _ScenarioMetricsCache()


def read_activity(service: Service) -> Activity:
    job_counts = Tally(job["state"] for job in jobs.read_jobs(service.database))
    has_rejected_version = bool(registry.find_rejected(registry.read_versions(service.database)))
    return Activity(job_counts, has_rejected_version, _scenario_cache.get_metrics(service))


class Report(Collector):
    def __init__(self, service: Service, activity: Activity | None) -> None:
        self.service, self.activity = service, activity

    def collect(self) -> Iterator[prometheus.Metric]:
        service = self.service
        yield from (MultiProcessCollector(None) if "PROMETHEUS_MULTIPROC_DIR" in os.environ else _COUNTED).collect()
        yield GaugeMetricFamily("whyldr_neo4j_up", "Whether Neo4j answers", service.is_neo4j_reachable)
        if recommender := service.current:
            yield GaugeMetricFamily("whyldr_model_version", "The version in use", recommender.version)
            yield GaugeMetricFamily(
                "whyldr_model_age_seconds", "Since it was made", time.time() - service.model_created
            )
        if activity := self.activity:
            yield GaugeMetricFamily(
                "whyldr_retraining_rejected",
                "Whether a retraining was rejected as worse",
                activity.has_rejected_version,
            )
            family = GaugeMetricFamily("whyldr_jobs", f"The last {jobs.KEPT} jobs, by state", labels=["state"])
            for state in jobs.STATES:
                family.add_metric([state], activity.job_counts[state])
            yield family
            for name, key in _SCENARIO_GAUGES.items():
                family = GaugeMetricFamily(f"whyldr_scenario_{name}", "In all, on every replica", labels=["scenario"])
                for metrics in activity.scenario_metrics:
                    family.add_metric([metrics["scenario"]], metrics[key])
                yield family
