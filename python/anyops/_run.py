"""`python -m anyops run`: a program, unedited, with sets of drop-ins turned on."""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys

from ._replace import inherited_variables
from ._replace.sets import SETS, set_named


def _sets(text: str) -> list[str]:
    try:
        return [set_named(name) for name in text.split(",")]
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--replace",
        metavar="SET[,SET]",
        type=_sets,
        action="extend",
        required=True,
        help=f"the drop-ins to turn on: {', '.join(SETS)}",
    )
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


def run(args: argparse.Namespace) -> int:
    """Becomes the program, so that its signals and exit status are its own. On Windows, waits for its status."""
    try:
        command = _command(args)
        environment = {**os.environ, **inherited_variables(args.replace)}
        if os.name == "nt":
            return subprocess.call(command, env=environment)
        os.execve(command[0], command, environment)
    except (ValueError, OSError) as error:
        print(f"anyops run: {error}", file=sys.stderr)
        return 2
