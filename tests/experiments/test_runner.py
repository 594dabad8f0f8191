import json
import os

import pytest
from distributed import LocalCluster

from experiments.runner.pool import command_line, run
from experiments.runner.worker import Job


@pytest.fixture
def options(tmp_path):
    return command_line(None).parse_args(["--out", str(tmp_path)])


def square(x):
    return Job("tests.experiments.jobs:square", {"x": x})


def test_finished_runs_are_reused_and_others_are_not(options):
    (first,) = run([square(2)], options)
    other, again = run([square(3), square(2)], options)
    assert again.result == first.result
    options.cores = 7
    assert run([square(2)], options)[0].result["run"] != first.result["run"]
    assert (first.result["square"], other.result["square"]) == (4, 9)


@pytest.mark.parametrize(
    ("part", "name"), [("sources", "tests/experiments/jobs.py"), ("libraries", "numpy")]
)
def test_a_run_from_other_code_is_not_reused(options, part, name):
    (first,) = run([square(2)], options)
    (path,) = (options.out / "runs").iterdir()
    record = json.loads(path.read_text())
    assert name in record[part]
    record[part][name] = "older"
    path.write_text(json.dumps(record))
    assert run([square(2)], options)[0].result["run"] != first.result["run"]


def test_a_failure_is_reported_and_not_kept_and_spares_the_rest(options):
    jobs = [Job("tests.experiments.jobs:fail", {"how": how}) for how in ("raise", "crash")]
    raised, crashed, fine = run([*jobs, square(2)], options)
    assert "out of luck" in raised.error
    assert "exit status 3" in crashed.error
    assert (fine.error, len(list((options.out / "runs").iterdir()))) == (None, 1)


def test_the_same_jobs_run_on_a_cluster_of_processes(options):
    arguments = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", processes=True, **arguments) as cluster:
        options.cluster = cluster.scheduler_address
        results = [outcome.result for outcome in run([square(x) for x in range(6)], options)]
        workers = {worker.pid for worker in cluster.workers.values()}
    assert [result["square"] for result in results] == [0, 1, 4, 9, 16, 25]
    assert {result["parent"] for result in results} <= workers - {os.getpid()}
