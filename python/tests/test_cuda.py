"""CUDA tensors, on PyTorch's own stream."""

import copy
import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import anyops.torch
from samples import GRID, SAMPLES
from test_torch import BY_NAME, gradients, needs_custom_ops, tensors

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

COUNTED = ["nms", "nms_rotated", "soft_nms", "voxelize", "indice_pairs", "sparse_max_pool", "dense_to_sparse"]
COUNTED += ["sparse_conv-down", "sparse_conv-inverse", "soft_nms-groups", "detect", "propose", "box_members"]


def mean_of(features):
    rois = torch.tensor([[0.0, 0, 0, 8, 8]], device=features.device)
    return anyops.torch.roi_align(features, rois, 1).flatten()


def python(program, **variables):
    command = [sys.executable, "-W", "always", "-c", program]
    result = subprocess.run(command, env={**os.environ, **variables}, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    return result


@pytest.mark.parametrize("sample", SAMPLES, ids=repr)
def test_tensors_do_not_pass_through_the_host(sample, monkeypatch):
    inputs = tensors(sample, "cuda")
    monkeypatch.setattr(torch.Tensor, "numpy", None)
    assert all(output.is_cuda for output in sample(*inputs))


def test_calls_follow_the_work_of_their_own_streams():
    def on_a_stream(value):
        with torch.cuda.stream(torch.cuda.Stream()):
            outputs, box = [], torch.tensor([[0.0, 0, 1, 1]], device="cuda")
            for step in range(10):
                features = torch.zeros(1, 64, 8, 8, device="cuda", requires_grad=True)
                torch.cuda._sleep(2_000_000)
                means = mean_of(features + value + step)
                (slopes,) = torch.autograd.grad(means, features, torch.full_like(means, value))
                # This one does not wait.
                iou = anyops.box_iou(box, box * (value + 1))
                outputs += [means - step, slopes.sum((0, 2, 3)), iou[0].rsqrt() - 1]
            return torch.cat(outputs).round(decimals=2).unique().tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(on_a_stream, range(8))) == [[value] for value in range(8)]


def test_a_call_with_nothing_to_learn_does_not_wait():
    features, coords, weight = tensors(BY_NAME["sparse_conv-same"], "cuda")
    sites, box = anyops.Sites(coords, *GRID), torch.ones(1, 4, device="cuda")

    def calls():
        anyops.box_iou(box, box)
        anyops.sparse_conv(features, sites, weight, kind="submanifold")[0].sum().backward()

    calls(), calls()
    torch.cuda._sleep(2_000_000_000)
    behind = torch.cuda.Event()
    behind.record()
    calls()
    assert not behind.query()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
@pytest.mark.parametrize("sample", SAMPLES, ids=repr)
def test_views_may_start_anywhere(sample, dtype):
    inputs = [tensor.detach() for tensor in tensors(sample, "cuda", dtype)]
    inputs = [tensor if tensor.is_floating_point() else tensor.int() for tensor in inputs]
    shifted = [torch.cat([tensor.new_zeros(1), tensor.flatten()])[1:].view(tensor.shape) for tensor in inputs]
    torch.testing.assert_close(sample(*shifted), sample(*inputs), rtol=0, atol=0)


def test_outputs_share_memory_with_nothing():
    features, coords, weight = (tensor.detach() for tensor in tensors(BY_NAME["sparse_conv-same"], "cuda"))
    sites = anyops.Sites(coords.int(), *GRID)
    first, coarse = anyops.sparse_conv(features, sites, weight, kind="regular")
    wanted = first.clone(), coarse.coords.clone()
    first.zero_(), coarse.coords.zero_()
    again, coarse = anyops.sparse_conv(features, sites, weight, kind="regular")
    torch.testing.assert_close((again, coarse.coords), wanted)


def test_tensors_may_span_buffers():
    features = torch.arange(3.0, device="cuda").view(3, 1, 1, 1).expand(3, 1024, 512, 512)
    rois = torch.tensor([[image, 500, 500, 508, 508] for image in (2.0, 0, 1)], device="cuda")
    for maps in (features, features.contiguous(memory_format=torch.channels_last)):
        output = anyops.torch.roi_align(maps.requires_grad_(), rois, 1)
        assert output.mean(1).flatten().tolist() == [2, 0, 1]
        assert torch.autograd.grad(output.sum(), maps)[0].sum((1, 2, 3)).tolist() == [1024] * 3


def memory_at_rest():
    """Autograd's thread may hold a pass's tensors after the pass has returned, but not after it has taken another."""
    nothing = torch.empty(0, device="cuda", requires_grad=True)
    (-nothing).backward(nothing.detach())
    return torch.cuda.memory_allocated()


@pytest.mark.parametrize("sample", SAMPLES, ids=repr)
def test_all_memory_is_pytorchs_and_goes_back(sample):
    inputs = tensors(sample, "cuda")
    run = (lambda: gradients(sample, inputs)) if sample.differentiable else lambda: sample(*inputs)
    run()
    # Earlier tests' garbage must not go in between.
    gc.collect()
    before = memory_at_rest()
    torch.cuda.reset_peak_memory_stats()
    run()
    assert torch.cuda.max_memory_allocated() > before == memory_at_rest()


def test_a_lack_of_memory_is_pytorchs_error_and_the_next_call_works():
    boxes = torch.ones(40_000, 4, device="cuda")
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 2**30) / torch.cuda.mem_get_info()[1])
    try:
        with pytest.raises(torch.cuda.OutOfMemoryError) as refusal:
            anyops.box_iou(boxes, boxes)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert isinstance(refusal.value, MemoryError) and anyops.box_iou(boxes[:1], boxes[:1]).item() == 0


def captured(work):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = work()
    return graph, outputs


@pytest.mark.parametrize("sample", [sample for sample in SAMPLES if sample.name not in COUNTED], ids=repr)
def test_a_cuda_graph_replays_ops_of_fixed_size_on_new_values(sample):
    inputs = tensors(sample, "cuda")

    def work():
        outputs = sample(*inputs)
        learned = inputs[: sample.differentiable]
        return [*outputs, *(torch.autograd.grad(outputs[0].square().sum(), learned) if learned else ())]

    graph, outputs = captured(work)
    for _ in range(2):
        with torch.no_grad():
            for tensor in inputs:
                tensor.copy_(tensor.roll(1, 0))
        graph.replay()
        torch.testing.assert_close(outputs, work(), rtol=0, atol=0)


def test_in_a_cuda_graph_a_bad_index_gives_zeros():
    features, rois = torch.ones(1, 2, 8, 8, device="cuda"), torch.tensor([[7.0, 0, 0, 4, 4]], device="cuda")
    graph, output = captured(lambda: anyops.roi_align(features, rois, 1))
    for image, wanted in [(0, [1, 1]), (7, [0, 0]), (0, [1, 1])]:
        rois[0, 0] = image
        graph.replay()
        assert output.flatten().tolist() == wanted


@pytest.mark.parametrize("name", COUNTED)
def test_a_cuda_graph_refuses_a_length_that_the_data_decide(name):
    inputs = tensors(BY_NAME[name], "cuda")
    with pytest.raises(RuntimeError, match="CUDA graph"):
        captured(lambda: BY_NAME[name](*inputs))
    assert len(BY_NAME[name](*inputs)[0])


@needs_custom_ops
def test_a_model_compiles_to_cuda_graphs():
    def head(features, rois, scores):
        pooled = anyops.roi_align(features * 2, rois, 2, spatial_scale=0.25).square().sum()
        return pooled + scores[anyops.nms(rois[:, 1:], scores, 0.1)].sum()

    compiled, (features, rois) = torch.compile(head, mode="reduce-overhead"), tensors(BY_NAME["roi_align"], "cuda")
    for step in range(4):
        inputs = features, rois + torch.tensor([0, step, 0, step, 0], device="cuda"), torch.rand(5, device="cuda")
        results = []
        for function in (head, compiled):
            loss = function(*inputs)
            results.append([tensor.clone() for tensor in (loss, *torch.autograd.grad(loss, features))])
        torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)


def test_a_model_trains_under_ddp_and_autocast(tmp_path):
    import anyops.dropins.spconv.pytorch as spconv

    class Network(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = spconv.SparseSequential(spconv.SubMConv3d(4, 16, 3), spconv.SparseConv3d(16, 8, 3, 2))

        def forward(self, features, coords):
            return self.layers(spconv.SparseConvTensor(features, coords.int(), GRID[1], GRID[0])).dense()

    torch.distributed.init_process_group("nccl", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        alone, inputs = Network().cuda(), tensors(BY_NAME["sparse_max_pool"], "cuda")
        models = alone, torch.nn.parallel.DistributedDataParallel(copy.deepcopy(alone))
        for model in models:
            with torch.autocast("cuda"):
                model(*inputs).float().square().sum().backward()
        torch.testing.assert_close(*([weight.grad for weight in model.parameters()] for model in models))
    finally:
        torch.distributed.destroy_process_group()


PROGRAM = """
import torch, anyops.torch
{}
boxes = torch.tensor([[0.0, 0, 1, 1]], device="cuda")
for _ in range(2):
    assert anyops.box_iou(boxes, boxes).equal(torch.ones(1, 1, device="cuda"))
"""


def test_no_vulkan_is_needed():
    result = python(PROGRAM.format(""), VK_DRIVER_FILES="none", __EGL_VENDOR_LIBRARY_FILENAMES="none")
    assert "anyops" not in result.stderr


def test_without_nvrtc_one_warning_names_the_fix():
    hide = """
real = anyops._native.Engine
class Engine:
    adapters, best, cards, card = real.adapters, real.best, real.cards, real.card
    def cuda(*_):
        raise RuntimeError("NVRTC was not found: pip install it")
anyops._native.Engine = Engine
"""
    assert python(PROGRAM.format(hide), ANYOPS_SHADERS="").stderr.count("NVRTC was not found: pip install it") == 1
