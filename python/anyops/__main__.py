"""`python -m anyops`."""

import argparse
import sys

from . import _doctor, _run


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m anyops", description="The custom ops of vision models, for any GPU"
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    doctor = commands.add_parser("doctor", help="show the adapters, test the ops, and say how CUDA tensors travel")
    doctor.set_defaults(run=lambda _: _doctor.run())
    run = commands.add_parser("run", help="run a program, unedited, with drop-ins in place of its CUDA extensions")
    _run.add_arguments(run)
    run.set_defaults(run=_run.run)
    arguments = parser.parse_args()
    sys.exit(arguments.run(arguments))


if __name__ == "__main__":
    main()
