"""The note at exit: which rules acted, what they could not repair, and which packages are missing.

The first Python process prints it. Its children, which may end without running exit handlers, add to a shared file.
"""

from __future__ import annotations

import atexit
import contextlib
import importlib.util
import os
import sys
from collections.abc import Mapping
from types import FrameType

from .places import is_users

FOLDER_VARIABLE = "ANYOPS_NOTE_FOLDER"
FILE_VARIABLE = "ANYOPS_NOTE_FILE"
LIST_VARIABLE = "ANYOPS_LIST_REPAIRS"

# Each is a rule, a path, a line, and the problem if it was not repaired.
_seen: set[tuple[str, str, int, str]] = set()
_shared_file = ""


def start(packages: Mapping[str, str]) -> None:
    global _shared_file
    is_first = not os.environ.get(FILE_VARIABLE)
    if is_first:
        name = f"anyops-repairs-{os.urandom(12).hex()}"
        os.environ[FILE_VARIABLE] = os.path.join(os.environ.get(FOLDER_VARIABLE, ""), name)
    _shared_file = os.environ[FILE_VARIABLE]
    atexit.register(_finish, os.getpid() if is_first else None, packages)


def record(rule: str, path: str | None, line: int, problem: str = "") -> None:
    if path is None:
        frame: FrameType | None = sys._getframe()
        while frame and not is_users(frame.f_code.co_filename):
            frame = frame.f_back
        path, line = (frame.f_code.co_filename, frame.f_lineno) if frame else ("?", 0)
    entry = (rule, path, line, problem)
    if entry not in _seen:
        _seen.add(entry)
        with contextlib.suppress(OSError), open(_shared_file, "a", encoding="ascii") as file:
            file.write(f"{entry!a}\n")


def _place(path: str, line: int) -> str:
    path = os.path.abspath(path).removeprefix(os.getcwd() + os.sep)
    return f"{path}:{line}" if line else path


def _repairs() -> list[str]:
    from ast import literal_eval

    entries = set(_seen)
    with contextlib.suppress(OSError):
        with open(_shared_file, encoding="ascii") as file:
            entries.update(literal_eval(line) for line in file if line.endswith("\n"))
        os.remove(_shared_file)
    repairs = sorted({(rule, os.path.abspath(path), line) for rule, path, line, problem in entries if not problem})
    lines = []
    if repairs and os.environ.get(LIST_VARIABLE):
        lines += ["anyops: repaired in memory:", *(f"  {_place(*place)}: {rule}" for rule, *place in repairs)]  # type: ignore[arg-type]
    elif repairs:
        rules = ", ".join(dict.fromkeys(rule for rule, _, _ in repairs))
        lines.append(f"anyops: repaired in memory: {rules}. --list-repairs says where, and --no-repairs stops it.")
    for problem in sorted({entry[3] for entry in entries} - {""}):
        places = sorted({(os.path.abspath(path), line) for _, path, line, other in entries if other == problem})
        lines.append(f"anyops: warning: {problem}: {', '.join(_place(*place) for place in places)}")
    return lines


def _missing(packages: Mapping[str, str]) -> list[str]:
    error = getattr(sys, "last_value", None)
    if not isinstance(error, ModuleNotFoundError):
        return []
    tops = {module.partition(".")[0]: package for module, package in packages.items()}
    failed = tops.get((error.name or "").partition(".")[0])
    if failed is None:
        return []
    absent = (package for top, package in tops.items() if top not in sys.modules and not importlib.util.find_spec(top))
    return [
        f"anyops: missing packages: {', '.join(dict.fromkeys([failed, *absent]))}. This repository needs:",
        f"    pip install {' '.join(dict.fromkeys(packages.values()))}",
    ]


def _finish(first_process: int | None, packages: Mapping[str, str]) -> None:
    lines = [*(_repairs() if os.getpid() == first_process else []), *_missing(packages)]
    if lines:
        # The program may have replaced `sys.stderr` with a log that is closed by now.
        with contextlib.suppress(OSError, ValueError):
            print(*lines, sep="\n", file=sys.__stderr__)
