"""What the detectors' drivers share: a count of the calls that reach our ops, and a made-up COCO."""

import json
import os
import re
import sys
from collections import Counter

from common import Checkout

LISTENER = """
import logging, os
logging.getLogger("anyops").addHandler(logging.FileHandler(os.path.join(os.path.dirname(__file__), "calls.log")))
logging.getLogger("anyops").setLevel(logging.DEBUG)
logging.getLogger("anyops").propagate = False
"""


def run_counting(checkout: Checkout, command: str, ops: str, **variables: str) -> str:
    """As `Checkout.run`. Some repositories have a path round their extension, so each of `ops` must be seen to run."""
    folder = checkout.write("listener/sitecustomize.py", LISTENER).parent
    log = checkout.write("listener/calls.log", "")
    paths = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    output = checkout.run(command, PYTHONPATH=paths, **variables)
    calls = re.findall(r"(?m)^(\w+) ran on (.*)$", log.read_text())
    counts = Counter(op for op, _ in calls)
    listed = ", ".join(f"{op} {count}" for op, count in sorted(counts.items()))
    print(f"  calls: {listed}; on {' and '.join(sorted({place for _, place in calls}))}", flush=True)
    if missing := [op for op in ops.split() if not counts[op]]:
        sys.exit(f"{output[-6000:]}\nFAILED: no call of {', '.join(missing)}")
    return output


def run_tests(checkout: Checkout, command: str, ops: str) -> None:
    """As `run_counting`, for a command that starts pytest. Prints its tally."""
    print(f"  {re.findall('.* passed.*', run_counting(checkout, command, ops))[-1]}")


def make_coco(checkout: Checkout, images: str, annotations: str, size: tuple[int, int], names: dict[int, str]) -> None:
    """Two pictures, each with two objects. `names` are the categories', by id."""
    (width, height), pictures, objects = size, [], []
    for image in (1, 2):
        checkout.picture(f"{images}/{image}.jpg", width, height, image)
        pictures.append({"id": image, "file_name": f"{image}.jpg", "width": width, "height": height})
        for category, parts in zip(names, [(0.1, 0.1, 0.5, 0.7), (0.4, 0.3, 0.55, 0.6)]):
            x, y, w, h = (part * side for part, side in zip(parts, size * 2))
            shape = {"bbox": [x, y, w, h], "area": w * h / 2, "segmentation": [[x, y, x + w, y, x, y + h]]}
            objects.append({"id": len(objects) + 1, "image_id": image, "category_id": category, "iscrowd": 0, **shape})
    categories = [{"id": one, "name": name} for one, name in names.items()]
    checkout.write(annotations, json.dumps(dict(info={}, images=pictures, annotations=objects, categories=categories)))
