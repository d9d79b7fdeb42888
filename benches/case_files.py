"""Writing a workload as a case file."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file


def write_case(folder: Path, name: str, op: str, options: dict[str, Any], inputs: dict[str, np.ndarray]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    tensors = {key: np.ascontiguousarray(value) for key, value in inputs.items()}
    save_file(tensors, folder / f"{name}.safetensors", {"format": "1", "op": op, "options": json.dumps(options)})
