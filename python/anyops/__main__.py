"""`python -m anyops`."""

import argparse
import sys

from . import _doctor


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m anyops", description="The custom ops of vision models, for any GPU"
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    doctor = commands.add_parser("doctor", help="show the adapters, test the ops, and say how CUDA tensors travel")
    doctor.set_defaults(run=lambda _: _doctor.run())
    arguments = parser.parse_args()
    sys.exit(arguments.run(arguments))


if __name__ == "__main__":
    main()
