"""Runs small programs in fresh interpreters, as `anyops.replace` cannot be undone."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import anyops

# Put before a program, this lists in `ran` the ops that run on an adapter.
LISTEN = """
import logging
ran = []
class Listener(logging.Handler):
    def emit(self, record):
        if record.args[1] != "the CPU":
            ran.append(record.args[0])
logging.getLogger("anyops").addHandler(Listener())
logging.getLogger("anyops").setLevel(logging.DEBUG)
"""

# What a module that cannot work on the user's machine does.
UNBUILT = "raise RuntimeError('no kernel image is available for execution on the device')"


def write_tree(folder, files):
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))


def python(folder, *arguments, status=0, **variables):
    """Runs the interpreter in `folder`, checks its exit status, and gives its output."""
    found_in = [str(Path(anyops.__file__).parent.parent), *filter(None, [variables.pop("PYTHONPATH", None)])]
    environment = {**os.environ, **variables, "PYTHONPATH": os.pathsep.join(found_in)}
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout if status == 0 else done.stderr


def run_replaced(folder, sets, program, files=None):
    """Runs a program that does not mention anyops. It must reach its end."""
    write_tree(folder, {**(files or {}), "main.py": LISTEN + textwrap.dedent(program) + "\nprint('done')\n"})
    assert python(folder, "-m", "anyops", "run", "--replace", sets, "main.py").endswith("done\n")
