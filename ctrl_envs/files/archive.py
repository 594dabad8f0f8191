"""The saved form of every agent: a zip of one JSON file and some NumPy arrays.

Nothing in it is unpickled, evaluated or imported, so loading a file runs none of its contents.
"""

import functools
import json
import os
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ctrl_envs.common.atomic import replacing

File = Any  # a path, or a binary file that is already open

VERSION = 2
INDEX = "agent.json"
UNREADABLE = zipfile.BadZipFile, zlib.error, EOFError
MAX_BYTES = 8 * 2**30


def archive_path(path: str | os.PathLike[str]) -> Path:
    """As in stable-baselines3, a name with no suffix gets .zip."""
    return Path(path) if Path(path).suffix else Path(path).with_suffix(".zip")


def find_archive(path: str | os.PathLike[str]) -> Path:
    """The file that a name stands for, as "run_0.5" may for "run_0.5.zip"."""
    found = archive_path(path)
    return found if found.exists() or found.suffix == ".zip" else Path(f"{found}.zip")


def write_archive(file: File, kind: str, contents: dict[str, Any]) -> None:
    """Save nested dicts and lists of JSON values and arrays."""
    is_path = isinstance(file, str | os.PathLike)
    opened = replacing(archive_path(file)) if is_path else nullcontext(file)
    with opened as stream, zipfile.ZipFile(stream, "w") as archive:

        def store(array: np.ndarray) -> dict[str, str]:
            name = f"{len(archive.namelist())}.npy"
            with archive.open(name, "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
            return {"$array": name}

        index = {"version": VERSION, "kind": kind, "contents": contents}
        archive.writestr(INDEX, json.dumps(index, default=store, indent=1))


def read_archive(file: File, kind: str) -> dict[str, Any]:
    """The contents that `write_archive` saved for an agent of this kind, and their version."""
    file = find_archive(file) if isinstance(file, str | os.PathLike) else file
    with intact(file), zipfile.ZipFile(file) as archive:
        if INDEX not in archive.namelist():
            hint = ", but by stable-baselines3" if "policy.pth" in archive.namelist() else ""
            raise ValueError(f"it was not saved by {kind}{hint}")
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_BYTES >> 30} GiB")

        def fetch(entry: dict[str, Any]) -> Any:
            if "$array" not in entry:
                return entry
            with archive.open(entry["$array"]) as member:
                return np.lib.format.read_array(member, allow_pickle=False)

        index = json.loads(archive.read(INDEX), object_hook=fetch)
        if index["version"] > VERSION:
            raise ValueError(f"its format is version {index['version']}; upgrade hjb-pinn")
        if index["kind"] != kind:
            raise ValueError(f"it holds a {index['kind']}, not a {kind}")
        return index["contents"] | {"version": index["version"]}


@contextmanager
def intact(file: File) -> Iterator[None]:
    """Report whatever goes wrong while interpreting a file as a fault of that file."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"cannot load {file}: {error}") from error
    except (*UNREADABLE, LookupError, TypeError, RuntimeError) as error:
        raise ValueError(f"cannot load {file}: it is damaged or cut short ({error!r})") from error


if TYPE_CHECKING:
    loader = classmethod
else:

    class loader(classmethod):
        """A classmethod that warns when it is called on an instance, which it leaves unchanged."""

        def __get__(self, instance, owner):
            method = super().__get__(instance, owner)
            if instance is None:
                return method

            @functools.wraps(method)
            def warning(*args, **kwargs):
                hint = ", or use agent.set_parameters(path)" * hasattr(owner, "set_parameters")
                text = "load() returns a new agent and leaves this one unchanged: write agent ="
                warnings.warn(f"{text} {owner.__name__}.load(path){hint}", stacklevel=2)
                return method(*args, **kwargs)

            return warning
