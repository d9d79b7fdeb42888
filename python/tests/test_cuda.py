import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import anyops.torch

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def mean_of(features):
    rois = torch.tensor([[0.0, 0, 0, 8, 8]], device=features.device)
    return anyops.torch.roi_align(features, rois, 1).flatten()


def test_tensors_do_not_pass_through_the_host(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "numpy", None)
    monkeypatch.setattr(torch, "from_numpy", None)
    assert mean_of(torch.full((1, 2, 8, 8), 3.0, device="cuda")).tolist() == [3, 3]


def test_calls_follow_the_work_of_their_own_streams():
    def on_a_stream(value):
        with torch.cuda.stream(torch.cuda.Stream()):
            outputs = []
            for step in range(10):
                features = torch.zeros(1, 64, 8, 8, device="cuda")
                torch.cuda._sleep(2_000_000)
                outputs.append(mean_of(features + value + step) - step)
            return torch.stack(outputs).unique().tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(on_a_stream, range(8))) == [[value] for value in range(8)]


def test_tensors_may_span_buffers():
    features = torch.arange(3.0, device="cuda").view(3, 1, 1, 1).expand(3, 1024, 512, 512)
    rois = torch.tensor([[image, 500, 500, 508, 508] for image in (2.0, 0, 1)], device="cuda")
    for maps in (features, features.contiguous(memory_format=torch.channels_last)):
        assert anyops.torch.roi_align(maps, rois, 1).mean(1).flatten().tolist() == [2, 0, 1]


def test_memory_passes_between_pytorchs_cache_and_ours():
    def free():
        return torch.cuda.mem_get_info()[0]

    features = torch.ones(1, 1 << 22, 8, 8, device="cuda")
    anyops.empty_cache()
    torch.cuda.empty_cache()
    at_first = free()
    torch.empty(at_first - features.nbytes // 2, dtype=torch.uint8, device="cuda")
    assert free() < features.nbytes
    assert mean_of(features).unique().tolist() == [1]

    torch.cuda.empty_cache()
    assert free() < at_first - features.nbytes // 2
    anyops.empty_cache()
    assert free() > at_first - features.nbytes // 2


def test_a_cuda_graph_is_refused():
    boxes = torch.ones(1, 4, device="cuda")
    anyops.torch.box_iou(boxes, boxes)
    with pytest.raises(RuntimeError, match="CUDA graph"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        anyops.torch.box_iou(boxes * 2, boxes)


def test_without_a_vulkan_adapter_one_warning_names_the_fix():
    program = """
import torch, anyops

def unmatched(ordinal):
    raise RuntimeError("no Vulkan adapter is that GPU")

anyops._native.CudaGpu = unmatched
boxes = torch.tensor([[0.0, 0, 1, 1]], device="cuda")
for _ in range(2):
    assert anyops.box_iou(boxes, boxes).equal(torch.ones(1, 1, device="cuda"))
"""
    command = [sys.executable, "-W", "always", "-c", program]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("NVIDIA_DRIVER_CAPABILITIES=all") == 1
