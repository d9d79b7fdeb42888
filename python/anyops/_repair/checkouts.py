"""Works out from a checkout's files which sets it needs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from .._replace.sets import SETS
from .repositories import REPOSITORIES

# Folders with more entries hold data, and a search gives up after this many folders.
_MOST_ENTRIES, _MOST_FOLDERS = 1000, 5000
_DECLARED = re.compile(r"""(?:Extension|create_extension|make_cuda_ext)\(\s*(?:name\s*=\s*)?["']([\w.]+)["']""")


def surroundings(program: Sequence[str]) -> list[Path]:
    """The folders that may be the checkout, nearest first: those around the script, then around the current one."""
    scripts = [Path(word).absolute() for word in program[:3] if word.endswith((".py", ".sh")) and os.path.isfile(word)]
    folders = []
    for start in [*(script.parent.resolve() for script in scripts[:1]), Path.cwd()]:
        for folder in [start, *start.parents]:
            folders.append(folder)
            if os.path.exists(folder / ".git"):
                break
    return list(dict.fromkeys(folders))


def root_of(name: str, folders: Sequence[Path]) -> Path | None:
    """The nearest checkout of a set's repository."""
    marks = REPOSITORIES[name].marks if name in REPOSITORIES else ()
    return next((folder for folder in folders if any(os.path.exists(folder / mark) for mark in marks)), None)


def _files(root: Path) -> Iterator[Path]:
    for _, (folder, folders, files) in zip(range(_MOST_FOLDERS), os.walk(root)):
        if len(folders) + len(files) > _MOST_ENTRIES or "pyvenv.cfg" in files:
            folders.clear()
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "site-packages")
        paths = (Path(folder, name) for name in sorted(files) if name.endswith((".py", ".pyx", ".cu")))
        yield from (path for path in paths if path.is_file() and os.access(path, os.R_OK))


def _extensions(root: Path, sources: dict[Path, str]) -> list[str]:
    found = [name for text in sources.values() for name in _DECLARED.findall(text)]
    declared = {name.rpartition(".")[2] for name in found}
    for path in sources:
        if path.suffix == ".pyx" and path.stem not in declared:
            found.append(".".join(path.relative_to(root).with_suffix("").parts))
    # CUDA may also be built by a Makefile, or on import.
    loose = [str(path.relative_to(root)) for path in sources if path.suffix == ".cu"]
    return list(dict.fromkeys(found if declared else found + loose))


def _coverage(extension: str) -> str:
    sets = [name for name, entries in SETS.items() if any(f".{one}".endswith(f".{extension}") for one in entries)]
    return f"covered by --replace {' or '.join(sets)}" if sets else "not covered"


def recognise(folders: Sequence[Path]) -> tuple[list[str], Path]:
    """The sets for the nearest checkout, and its folder. If none fits, the error lists the extensions there."""
    for folder in folders:
        sets = [name for name in REPOSITORIES if root_of(name, [folder])]
        if sets:
            return sets, folder

    around = [folder for folder in folders if folder == folders[0] or folder in folders[0].parents]
    tops = [one for one in around if os.path.exists(one / ".git")] or [one for one in around if one == Path.cwd()]
    root = (tops or folders)[0]
    sources = {path: "" if path.suffix != ".py" else path.read_text("utf-8", "replace") for path in _files(root)}
    used = {name: repository.used_by for name, repository in REPOSITORIES.items() if repository.used_by}
    sets = [name for name, pattern in used.items() if any(re.search(pattern, text) for text in sources.values())]
    if sets:
        return sets, root
    listed = "".join(f"\n  {name}: {_coverage(name)}" for name in _extensions(root, sources))
    found = f"Its compiled extensions:{listed}" if listed else "It has no compiled extensions."
    raise ValueError(f"no set fits {root}. {found}\nName the sets with --replace: {', '.join(SETS)}")
