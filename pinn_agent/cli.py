"""The `hjb-pinn` command: train an agent, and score, film or export a saved one."""

import argparse
import json
import re
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ctrl_envs import TASKS, ControlEnv, evaluate
from ctrl_envs.drawing.film import check_film, film
from ctrl_envs.envs import recipe_of
from ctrl_envs.files import archive_path, find_archive

from .agent import HJBPINN


def train(args: argparse.Namespace) -> None:
    env = ControlEnv(args.task, **dict(args.set))
    path = _destination(args.out and archive_path(args.out), Path(f"{args.task}.zip"))
    agent = HJBPINN(env, seed=args.seed, tensorboard_log=args.logdir, device=args.device)
    began = time.perf_counter()
    try:
        agent.learn(time_limit=args.time_limit)
    finally:  # Ctrl-C keeps what has been learned
        if agent.num_timesteps:
            agent.save(path)
            ending = "trained" if agent.finished else "stopped early"
            print(f"{args.task}: {ending} after {time.perf_counter() - began:.1f} s, saved {path}")
    print(evaluate(agent, env))


def score(args: argparse.Namespace) -> None:
    agent = HJBPINN.load(args.agent)
    if args.dt is not None:
        agent.set_env(ControlEnv(**(recipe_of(agent.env) or {}) | {"dt": args.dt}))
    print(evaluate(agent, agent.problem, args.episodes, args.seed))


def record(args: argparse.Namespace) -> None:
    agent = HJBPINN.load(args.agent)
    path = _beside(args.agent, args.out, ".gif")
    check_film(path, args.duration or agent.problem.duration)
    start = args.start or agent.problem.sample_starts(np.random.default_rng(args.seed), 1)
    run = agent.simulate(start, args.duration, seed=args.seed)
    film(agent.problem, run.t, run.x, run.u, path)
    print(f"wrote {path}")


def export(args: argparse.Namespace) -> None:
    path = _beside(args.agent, args.out, ".onnx")
    print(f"wrote {HJBPINN.load(args.agent).export(path, args.dt)}")


def _beside(agent: Path, chosen: Path | None, suffix: str) -> Path:
    """Where to write what is made from a saved agent."""
    source = find_archive(agent)
    if chosen and chosen.exists() and chosen.samefile(source):
        raise ValueError(f"{chosen} is the saved agent itself, which would be lost")
    return _destination(chosen, Path(str(source).removesuffix(".zip") + suffix))


def _destination(chosen: Path | None, default: Path) -> Path:
    """Fail now, rather than after the work whose result is to go there."""
    if chosen is None and default.exists():
        raise FileExistsError(f"{default} exists; name it with --out to replace it")
    if (path := chosen or default).is_dir():
        raise IsADirectoryError(f"{path} is a folder")
    (folder := path.resolve().parent).mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()
    return path


def _option(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    if not name or not value:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, such as dt=0.01, got {text!r}")
    try:
        return name, json.loads(value.lower() if value in ("True", "False") else value)
    except ValueError:  # a plain word, which the task will check
        return name, value


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="hjb-pinn", description="Continuous-time optimal control.")
    commands = top.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: Any, summary: str, seeds: str = "") -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.set_defaults(run=run)
        sub._negative_number_matcher = re.compile(r"-\.?\d")  # or -1e-3 would pass for an option
        if seeds:
            sub.add_argument("--seed", type=int, default=0, help=f"seeds {seeds} (default: 0)")
        if run is not train:
            sub.add_argument("agent", type=Path, help="a saved agent")
        return sub

    add = command("train", train, "train an agent, save it and score it", "training").add_argument
    add("task", choices=TASKS, metavar="TASK", help=", ".join(TASKS))
    add("--out", type=Path, help="where to save it (default: TASK.zip)")
    text = "an option of the task, as JSON or a word, such as dt=0.01; may be repeated"
    add("--set", type=_option, action="append", default=[], metavar="NAME=VALUE", help=text)
    add("--logdir", help="a folder for TensorBoard's logs")
    add("--time-limit", type=float, metavar="SECONDS", help="stop by then")
    add("--device", default="auto", help="where to train (default: whichever is faster)")

    add = command("score", score, "score a saved agent", "the starts").add_argument
    add("--episodes", type=int, default=100, help="how many (default: 100)")
    add("--dt", type=float, help="the control interval (default: the task's)")

    add = command("film", record, "film a saved agent as a GIF", "the start").add_argument
    add("--out", type=Path, help="the GIF to write (default: beside the agent)")
    add("--start", type=float, nargs="+", metavar="X", help="the state to start from")
    add("--duration", type=float, metavar="SECONDS", help="default: one episode")

    add = command("export", export, "write a saved agent's controller as ONNX").add_argument
    add("--out", type=Path, help="the file to write (default: beside the agent)")
    add("--dt", type=float, help="the control interval (default: the task's)")
    return top


def main(argv: Sequence[str] | None = None) -> None:
    top = parser()
    args = top.parse_args(argv)
    try:
        args.run(args)
    except (OSError, TypeError, ValueError) as error:
        top.exit(2, f"hjb-pinn: {error}\n")
    except KeyboardInterrupt:
        top.exit(130)
