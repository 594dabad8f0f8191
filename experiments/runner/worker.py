"""A job, and the process that runs one and records which code produced its result."""

import functools
import hashlib
import json
import pkgutil
import platform
import sys
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil

ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Job:
    """A call of "module:function" with JSON arguments, which returns a dict of JSON values."""

    function: str
    arguments: dict[str, Any] = field(default_factory=dict)

    def encode(self) -> str:
        return json.dumps([self.function, self.arguments], sort_keys=True)

    def __str__(self) -> str:
        return " ".join(str(v) for v in self.arguments.values() if not isinstance(v, bool) and v)


def digest(path: Path) -> str | None:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None


@functools.cache
def libraries() -> dict[str, str]:
    versions = {package.name: package.version for package in metadata.distributions()}
    return versions | {"python": platform.python_version()}


def is_current(record: dict[str, Any]) -> bool:
    """Whether the sources and libraries that made a record are the ones here now."""
    same_code = all(digest(ROOT / name) == value for name, value in record["sources"].items())
    return same_code and record["libraries"].items() <= libraries().items()


def peak_bytes() -> int:
    if sys.platform == "win32":  # which has no `resource`
        return psutil.Process().memory_info().peak_wset
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


def main(job: str, answer: str) -> None:
    # Digests come first, so that a file which is edited during the run does not pass as current.
    packages = [path.parent for path in ROOT.glob("*/__init__.py")]
    digests = {path: digest(path) for package in packages for path in package.rglob("*.py")}
    function, arguments = json.loads(job)
    result = pkgutil.resolve_name(function)(**arguments)
    peak = peak_bytes()
    files = {Path(f) for m in list(sys.modules.values()) if (f := vars(m).get("__file__"))}
    owners = metadata.packages_distributions()
    used = {name for module in sys.modules for name in owners.get(module, ())} - {"hjb-pinn"} | {
        "python"
    }
    record = {
        "job": [function, arguments],
        "result": result | {"peak_mb": peak / 2**20},
        "sources": {p.relative_to(ROOT).as_posix(): digests[p] for p in files & digests.keys()},
        "libraries": {name: version for name, version in libraries().items() if name in used},
    }
    Path(answer).write_text(json.dumps(record))


if __name__ == "__main__":
    main(*sys.argv[1:])
