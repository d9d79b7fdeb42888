import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

import anyops
from samples import GRID, SAMPLES
from test_torch import BY_NAME, device, gradients, tensors  # noqa: F401

BINARY = os.environ.get("ANYOPS_BINARY", Path(__file__).parents[2] / "target/release/anyops")


def replay(folder, *flags):
    return subprocess.run([BINARY, "replay", *flags, *sorted(folder.iterdir())], capture_output=True, text=True)


def ops_in(folder):
    return [path.stem.split("-")[-1] for path in sorted(folder.iterdir())]


def test_every_op_replays_from_rust(tmp_path, device):  # noqa: F811
    features, coords, weight = (tensor.detach() for tensor in tensors(BY_NAME["sparse_conv-same"], device))
    fmap1, fmap2, positions = tensors(BY_NAME["correlation"], device, torch.float16)
    layers = [anyops.ConvLayer(weight[:4], "regular", 2, 1, scale=features[0], relu=True)] * 2
    with anyops.capture(tmp_path):
        for sample in SAMPLES:
            inputs = tensors(sample, device)
            gradients(sample, inputs) if sample.differentiable else sample(*inputs)
        anyops.sparse_conv_chain(features, anyops.Sites(coords, *GRID), layers)
        anyops.CorrelationPyramid(fmap1, fmap2.repeat(2, 1, 1, 1), 1, 2).select([1, 1]).lookup(positions)
        anyops.nms([[0, 0, 1, 1]], [0.5], 0.5, score_threshold=-np.inf)
    count = len(ops_in(tmp_path))
    assert set(ops_in(tmp_path)) == {sample.op for sample in SAMPLES}
    assert ops_in(tmp_path)[:2] == ["roi_align"] * 2
    assert ops_in(tmp_path)[-4:] == ["sparse_conv", "sparse_conv", "correlation", "nms"]

    result = replay(tmp_path, "--cpu", "--json")
    assert result.returncode == 0, result.stdout + result.stderr
    assert [json.loads(line)["matched"] for line in result.stdout.splitlines()] == [True] * count

    anyops.box_iou(np.ones((1, 4)), np.ones((1, 4)))
    assert len(ops_in(tmp_path)) == count


@pytest.mark.parametrize(
    "call",
    [
        lambda: anyops.roi_align(np.ones((1, 1, 4, 4)), [[3, 0, 0, 4, 4]], 2),
        lambda: anyops.nms(np.ones((3, 4)), [1], 0.5),
        lambda: anyops.sparse_conv([[1.0]], anyops.Sites([[0, 0]], 1, [4]), np.ones((1, 2, 1)), kind="submanifold"),
    ],
)
def test_a_refused_call_replays_to_the_same_error(call, tmp_path):
    with anyops.capture(tmp_path / "new"), pytest.raises(ValueError) as refusal:
        call()
    result = replay(tmp_path / "new")
    assert result.returncode == 2 and str(refusal.value) in result.stderr


def test_a_folder_that_cannot_be_written_hides_no_other_error(tmp_path, caplog):
    with anyops.capture(tmp_path / "gone"):
        (tmp_path / "gone").rmdir()
        with pytest.raises(OSError, match="gone"):
            anyops.nms(np.ones((1, 4)), [1], 0.5)
        with pytest.raises(ValueError, match="scores"):
            anyops.nms(np.ones((3, 4)), [1], 0.5)
    assert "could not capture" in caplog.text
