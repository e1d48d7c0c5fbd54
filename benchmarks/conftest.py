"""Options, calibration on first use, and the `row` fixture through which every test reports."""

import json
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pytest
from threadpoolctl import threadpool_limits

from benchmarks import calibration, clock, report
from benchmarks.peers import OURS

ROWS = pytest.StashKey[dict[str, report.Row]]()
SECONDS_PER_CONTENDER = 0.4


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("fastenet benchmarks").addoption
    add("--ours", action="store_true", help="time only fastenet, against the peers' last times")
    add("--peers", action="store_true", help="time only the peers")
    add("--seed", type=int, default=0, help="draw fresh data, and calibrate on it")
    add("--recalibrate", action="store_true", help="find the selected solvers' tolerances again")
    add("--all-peers", action="store_true", help="include the peers that calibration found slow")
    add("--publish", action="store_true", help="write the table and the chart into docs/")


def pytest_configure(config: pytest.Config) -> None:
    config.stash[ROWS] = {}


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Function]) -> None:
    def wanted(item: pytest.Function) -> bool:
        ours = item.callspec.params.get("contender", OURS).startswith(OURS)
        return not config.getoption("peers" if ours else "ours")

    items[:] = filter(wanted, items)
    for item in items:
        item.add_marker(pytest.mark.benchmark(timer=clock.now))


@pytest.fixture(scope="session")
def calibrated(request: pytest.FixtureRequest) -> dict[str, dict[str, Any]]:
    """The stored calibration, once whatever the selected tests lack has been added."""
    option, wanted = request.config.option, defaultdict(list)
    records, usual = calibration.stored(option.seed), calibration.stored(0)
    for item in request.session.items:
        if "workload" in item.callspec.params:
            name, solver = item.callspec.params["workload"], item.callspec.params["contender"]
            if option.seed and not option.all_peers and calibration.skip_reason(usual.get(name, {}), solver):
                continue
            if option.recalibrate or calibration.is_pending(records.get(name, {}).get(solver), option.all_peers):
                wanted[name].append(solver)
    if wanted:
        flags = ["--all-peers"] * option.all_peers + ["--again"] * option.recalibrate
        command = ["-m", calibration.__name__, json.dumps(wanted), f"--seed={option.seed}", *flags]
        with request.config.pluginmanager.getplugin("capturemanager").global_and_fixture_disabled():
            subprocess.run([sys.executable, *command], check=True, cwd=report.ROOT)
    return calibration.stored(option.seed)


def _trial_seconds(run: Callable[[], Any], blas_threads: int | None) -> float:
    with threadpool_limits(blas_threads, "blas"):
        return min(clock.timed(run)[1] for _ in range(2))


@dataclass
class Recorder:
    """Puts one contender's measurement in one row of the table."""

    request: pytest.FixtureRequest
    values: dict[str, float | str]
    contender: str

    def skip(self, reason: str) -> None:
        self.values[self.contender] = reason
        pytest.skip(reason)

    def time(
        self,
        run: Callable[[], Any],
        once: bool = False,
        check: Callable[[Any], None] | None = None,
        sample: Callable[[], Any] | None = None,
    ) -> None:
        """Record the best of a few rounds, provided that the answer passes `check`.

        `sample` is a short stand-in with which to warm up a run that is timed only `once`.
        """
        rounds, blas_threads = 1, None
        if trial := sample if once else run:
            # Threaded BLAS collapses when its threads share a core, so a peer gets the better setting.
            settings = [None] if self.contender.startswith(OURS) else [1, None]
            seconds = {threads: _trial_seconds(trial, threads) for threads in settings}
            blas_threads = min(seconds, key=seconds.get)
            if not once:
                rounds = max(2, min(2000, int(SECONDS_PER_CONTENDER / seconds[blas_threads])))
        benchmark = self.request.getfixturevalue("benchmark")
        with threadpool_limits(blas_threads, "blas"):
            answer = benchmark.pedantic(run, rounds=rounds)
        if check:
            check(answer)
        self.values[self.contender] = benchmark.stats["min"]


@pytest.fixture
def row(request: pytest.FixtureRequest) -> Callable[..., Recorder]:
    def open_row(name: str, contender: str, target: float, **fields: Any) -> Recorder:
        rows = request.config.stash[ROWS]
        values = rows.setdefault(name, report.Row(name, target, **fields)).values
        values[contender] = "failed"  # until a measurement replaces it
        return Recorder(request, values, contender)

    return open_row


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, config: pytest.Config) -> None:
    if rows := config.stash[ROWS]:
        merged = report.merge_with_last(rows, config.option.seed)
        terminalreporter.write("\n" + report.table([merged[name] for name in rows]))
        if config.option.publish:
            report.publish(list(merged.values()))
