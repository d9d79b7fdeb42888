"""`python -m anyops run`: a program, unedited, with sets of drop-ins turned on and its age repaired."""

from __future__ import annotations

import argparse
import os
import re
import shutil
import subprocess
import sys

from ._repair import VARIABLE, checkouts, settings
from ._replace import inherited_variables
from ._replace.sets import SETS, set_named


def _sets(text: str) -> list[str]:
    try:
        return [set_named(name) for name in text.split(",")]
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _device(text: str) -> str:
    if not re.fullmatch(r"[a-z]+(:\d+)?", text) or text.startswith("cuda"):
        raise argparse.ArgumentTypeError(f"{text!r} is no device to stand in for CUDA, as cpu, mps and xpu:1 are")
    return text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--replace",
        metavar="SET[,SET]",
        type=_sets,
        action="extend",
        help=f"the drop-ins to turn on, if not those that the checkout's files call for: {', '.join(SETS)}",
    )
    parser.add_argument(
        "--device", type=_device, help='where to send "cuda"; by default to the CPU, and only if PyTorch has no CUDA'
    )
    parser.add_argument("--list-repairs", action="store_true", help="at exit, list the repairs by file and line")
    parser.add_argument("--no-repairs", action="store_true", help="only replace the extensions")
    parser.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="a module to run, and its arguments")
    parser.add_argument(
        "program", nargs=argparse.REMAINDER, help="a Python script or a command such as torchrun, and its arguments"
    )


def _command(args: argparse.Namespace) -> list[str]:
    if args.module:
        # argparse hands whatever follows a `--` to the positional argument.
        return [sys.executable, "-m", *args.module, *args.program]
    program = args.program[1:] if args.program[:1] == ["--"] else args.program
    if not program:
        raise ValueError("name a script, a command, or a module after -m")
    name, *arguments = program
    is_script = name.endswith(".py") or (os.path.isfile(name) and not os.path.dirname(name))
    command = None if is_script else shutil.which(name)
    if command is None and not os.path.exists(name):
        raise ValueError(f"there is no script or command named {name!r}")
    return [command, *arguments] if command else [sys.executable, *program]


def _environment(args: argparse.Namespace) -> dict[str, str]:
    folders, sets = checkouts.surroundings([] if args.module else args.program), args.replace
    if args.no_repairs and args.device:
        raise ValueError("--device is one of the repairs that --no-repairs turns off")
    if not sets:
        sets, root = checkouts.recognise(folders)
        print(f"anyops: chose --replace {','.join(sets)} from the files in {root}", file=sys.stderr, flush=True)
    environment = {**os.environ, **inherited_variables(sets), VARIABLE: ""}
    if args.no_repairs:
        return environment
    repairs = settings.variables(list(dict.fromkeys(sets)), folders, args.device, args.list_repairs)
    paths = filter(None, [environment["PYTHONPATH"], repairs["PYTHONPATH"]])
    return {**environment, **repairs, "PYTHONPATH": os.pathsep.join(paths)}


def run(args: argparse.Namespace) -> int:
    """Becomes the program, so that its signals and exit status are its own. On Windows, waits for its status."""
    try:
        command, environment = _command(args), _environment(args)
        if os.name == "nt":
            return subprocess.call(command, env=environment)
        os.execve(command[0], command, environment)
    except (ValueError, OSError) as error:
        print(f"anyops run: {error}", file=sys.stderr)
        return 2
