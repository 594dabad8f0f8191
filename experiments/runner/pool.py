"""Runs the jobs of every experiment: each in a process of its own, on one core, and only once.

A finished job is kept on disk with a digest of every source file that it imported and the
versions of the libraries. It is reused only while all of those, and the machine, are unchanged.
"""

import argparse
import hashlib
import json
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
from tqdm.auto import tqdm

from ctrl_envs.common.atomic import replacing
from experiments.runner.worker import ROOT, Job, is_current

RESULTS = ROOT / "results"
ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "NUMBA")}


@dataclass(frozen=True)
class Outcome:
    job: Job
    result: dict[str, Any]  # empty if the job failed
    error: str | None = None


def command_line(description: str | None) -> argparse.ArgumentParser:
    """The options that every experiment takes. `run` wants what they parse to."""
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("--out", type=Path, default=RESULTS, help="where runs are kept and reports are written")
    add("--cores", type=int, help="jobs at a time (default: one for each physical core)")
    add("--cluster", metavar="ADDRESS", help="run on the Dask scheduler at this address")
    return parser


def run(jobs: Sequence[Job], options: argparse.Namespace) -> list[Outcome]:
    """The outcome of each job, in order. Jobs start in that order, so put long ones first."""

    cores = options.cores or joblib.cpu_count(only_physical_cores=True)
    where = options.cluster or f"{platform.node()}, {cores} at a time"  # times depend on it

    def path(job: Job) -> Path:
        name = hashlib.sha256((job.encode() + where).encode()).hexdigest()[:20]
        return options.out / "runs" / f"{name}.json"

    outcomes = {}
    for i, job in enumerate(jobs):
        if path(job).exists() and is_current(kept := json.loads(path(job).read_text())):
            outcomes[i] = Outcome(job, kept["result"])
    calls = [joblib.delayed(_execute)(i, job) for i, job in enumerate(jobs) if i not in outcomes]
    with (
        _backend(options.cluster, cores),
        tqdm(total=len(jobs), initial=len(outcomes), unit="run") as bar,
    ):
        for i, record in joblib.Parallel(return_as="generator_unordered", batch_size=1)(calls):
            if "error" not in record and not is_current(record):
                record = {"error": "it ran other code or library versions than are here now"}
            if "error" in record:  # never kept, so the next run tries again
                bar.write(f"FAILED {jobs[i]}\n{record['error']}", sys.stderr)
            else:
                with replacing(path(jobs[i])) as file:
                    file.write(json.dumps(record).encode())
            outcomes[i] = Outcome(jobs[i], record.get("result", {}), record.get("error"))
            bar.set_postfix_str(f"last: {jobs[i]}", refresh=False)
            bar.update()
    return [outcomes[i] for i in range(len(jobs))]


def results_of(jobs: Sequence[Job], options: argparse.Namespace) -> list[dict[str, Any]]:
    """`run`, for an experiment that has nothing to report unless every job succeeds."""
    outcomes = run(jobs, options)
    if failed := sum(bool(outcome.error) for outcome in outcomes):
        sys.exit(f"{failed} of {len(jobs)} runs failed")
    return [outcome.result for outcome in outcomes]


@contextmanager
def _backend(cluster: str | None, cores: int) -> Iterator[None]:
    if cluster is None:
        # Threads are enough, since all that they do is wait for a process.
        with joblib.parallel_config("threading", n_jobs=cores):
            yield
        return
    from distributed import Client

    with Client(cluster), joblib.parallel_config("dask", n_jobs=-1):
        yield


def _execute(index: int, job: Job) -> tuple[int, dict[str, Any]]:
    """A fresh process makes times and peak memory comparable, and a crash one failed job."""
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder, "record.json")
        process = subprocess.run(
            [sys.executable, "-m", "experiments.runner.worker", job.encode(), answer],
            cwd=ROOT,
            env=os.environ | ONE_THREAD,
            capture_output=True,
            text=True,
        )
        if process.returncode or not answer.exists():
            return index, {"error": f"{process.stderr[-2000:]}exit status {process.returncode}"}
        return index, json.loads(answer.read_text())
