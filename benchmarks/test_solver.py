"""The exact solver against its peers, each at its calibrated tolerance."""

import pytest

from benchmarks import calibration, judge, limits
from benchmarks.peers import OURS, SOLVERS, contenders
from benchmarks.report import AT_DEFAULT, LIMIT
from benchmarks.workloads import WORKLOADS, load

CASES = [(name, contender) for name in WORKLOADS for contender in [*contenders(name), AT_DEFAULT]]


@pytest.mark.parametrize(("workload", "contender"), CASES)
def test_solver(workload, contender, calibrated, row, pytestconfig):
    option, spec, record = pytestconfig.option, WORKLOADS[workload], calibrated.get(workload, {})
    recorder = row(workload, contender, spec.target, note=spec.note)
    ours = contender.startswith(OURS)
    solver = SOLVERS[OURS if ours else contender]
    if not ours:
        if not solver.installed():
            recorder.skip("absent")
        if reason := calibration.skip_reason(record, contender, option.all_peers):
            recorder.skip(reason)
    elif contender == OURS and OURS not in record:
        pytest.fail("fastenet could not be calibrated")
    entry = {"tol": solver.adapter.DEFAULT_TOL} if contender == AT_DEFAULT else record[contender]
    problem = load(workload, option.seed)

    def check(answer):
        if ours and spec.task == "resamples":
            assert answer.converged.all()
            return
        excess = judge.excess(judge.objectives(problem, answer, spec.task.endswith("cv")), record["best"])
        # The slack covers the rounding of stored objectives.
        assert excess <= 1.01 * judge.ACCURACY, "not accurate enough: run again with --recalibrate"

    calibration.warm_up(contender, spec.task, problem)
    # glmnet repeats its own rounds inside R.
    once = not ours and (entry["seconds"] > 1 or contender == "glmnet")
    recorder.time(solver.prepare(spec.task, problem, entry["tol"]), once, check)
    if contender == OURS and (limit := limits.limit_of(workload, spec.task, problem)):
        recorder.values[LIMIT] = limit
