"""What the drivers share: a copy of the checkout, its scripts under `python -m anyops run`, and made-up data."""

from __future__ import annotations

import argparse
import contextlib
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image


class Checkout:
    """A copy to work in."""

    def __init__(self, root: Path, options: argparse.Namespace) -> None:
        self.root = root
        self.stops_early: bool = options.first_step
        self.models: list[str] = getattr(options, "models", [])
        self._flags = ["--list-repairs", *(["--device", options.device] if options.device else [])]

    def write(self, path: str | Path, text: str) -> Path:
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)
        return self.root / path

    def set(self, path: str, pattern: str, value: str) -> None:
        """Changes a setting: whatever follows `pattern` on its line."""
        text, count = re.subn(f"({pattern}).*", lambda found: found[1] + value, (self.root / path).read_text())
        assert count, f"{path} has no {pattern}"
        self.write(path, text)

    def picture(self, path: str, width: int, height: int, seed: int) -> None:
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        patches = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8)
        Image.fromarray(patches).resize((width, height)).save(self.root / path)

    def seed_vgg16(self) -> None:
        """Puts seeded weights where torchvision looks before it downloads."""
        import torch
        import torchvision

        torch.manual_seed(0)
        folder = self.root / "torch-home/hub/checkpoints"
        folder.mkdir(parents=True)
        name = torchvision.models.VGG16_Weights.IMAGENET1K_V1.url.rpartition("/")[2]
        weights = torchvision.models.vgg16().half().state_dict()
        # Small features keep an untrained head's boxes near their anchors.
        weights["features.0.weight"] *= 0.1
        torch.save(weights, folder / name)

    def run(self, command: str, folder: str = ".", **variables: str) -> str:
        """Runs a script as a user would, leaving the set to be recognised, and gives its output."""
        print(f"$ python -m anyops run {command}", flush=True)
        start = time.monotonic()
        with open(self.root / "driver.log", "a+") as log:
            print(f"$ {command}", file=log, flush=True)
            offset = log.tell()
            status = subprocess.call(
                [sys.executable, "-m", "anyops", "run", *self._flags, *command.split()],
                cwd=self.root / folder,
                env={**os.environ, "PYTHONUNBUFFERED": "1", "TORCH_HOME": str(self.root / "torch-home"), **variables},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
            log.seek(offset)
            output = log.read()
        # Some scripts meet an error with a debugger.
        if status or "(Pdb)" in output:
            sys.exit(f"{output[-6000:]}\nFAILED: {command}")
        rules = dict.fromkeys(re.findall(r"(?m)^  \S+\.py\S*: ([\w-]+)$", output))
        print(f"  {time.monotonic() - start:.0f} s; repairs: {', '.join(rules) or 'none'}", flush=True)
        return output


def report(label: str, pattern: str, output: str) -> None:
    """Prints the numbers in the first match of a pattern, which must be finite."""
    found = re.search(pattern, output)
    if not found or not all(math.isfinite(float(number)) for number in found.groups()):
        sys.exit(f"{output[-6000:]}\nFAILED: no finite {label}")
    print(f"  {label}: {' '.join(found.groups())}", flush=True)


def _not_copied(folder: str, names: list[str]) -> list[str]:
    """Some checkouts have links that lead nowhere."""
    return [name for name in names if name in (".git", "__pycache__") or not Path(folder, name).exists()]


@contextlib.contextmanager
def copy_of_checkout(description: str | None, models: Iterable[str] = ()) -> Iterator[Checkout]:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--device", help='where to send "cuda", as for `python -m anyops run`')
    parser.add_argument("--first-step", action="store_true", help="stop after the script that trains first")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="make the copy here, and leave it with driver.log")
    if models:
        parser.add_argument("--models", nargs="+", choices=list(models), default=list(models), help="by default, all")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        root = (options.keep or Path(temporary, "checkout")).absolute()
        shutil.copytree(options.checkout, root, ignore=_not_copied)
        yield Checkout(root, options)
    print("passed")
