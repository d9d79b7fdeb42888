"""What this machine offers, and what it lacks."""

from __future__ import annotations

import sys

import numpy as np

from . import _native, nms, roi_align

CUDA_ADVICE = (
    "CUDA tensors stay on their GPU only on Linux, with NVIDIA's Vulkan driver. Install the Vulkan loader "
    "(`apt install libvulkan1 libegl1`) and the driver's graphics half (Ubuntu: libnvidia-gl-<version>). Start a "
    "container with NVIDIA_DRIVER_CAPABILITIES=all. WGPU_BACKEND and WGPU_ADAPTER_NAME must not rule the GPU out."
)


def run() -> int:
    """Prints a report, and returns the exit status: 1 unless the ops run and are right."""
    print(f"anyops {_native.__version__}")
    try:
        print("Adapters, best first:", *_native.Engine.adapters(), sep="\n  ")
        are_right = _ops_match_references()
    except RuntimeError as error:
        print(f"The ops cannot run: {error}")
        return 1
    print(f"NMS and ROIAlign on the first {'match' if are_right else 'DIFFER from'} their references.")
    _report_cuda()
    return 0 if are_right else 1


def _ops_match_references() -> bool:
    random = np.random.default_rng(0).random
    corners, scores, features = 20 * random((100, 2)), random(100), random((1, 8, 32, 32))
    rois = np.hstack([np.zeros((100, 1)), corners, corners + 10])
    keep = [nms(rois[:, 1:], scores, 0.5, cpu=cpu) for cpu in (False, True)]
    crops = [roi_align(features, rois, 7, cpu=cpu) for cpu in (False, True)]
    return np.array_equal(keep[0], keep[1]) and np.allclose(crops[0], crops[1], atol=1e-5)


def _report_cuda() -> None:
    if sys.platform != "linux":
        print("On this system, tensors on any GPU are copied through the host.")
        return
    try:
        names = _native.CudaGpu.names()
    except RuntimeError as error:
        print(f"No CUDA GPU is in use ({error}). Tensors on other devices are copied through the host.")
        return
    needs_advice = False
    for ordinal, name in enumerate(names):
        try:
            print(f"cuda:{ordinal} ({name}): tensors stay on the GPU, as {_native.CudaGpu(ordinal).engine.adapter}.")
        except RuntimeError as error:
            print(f"cuda:{ordinal} ({name}): tensors are copied through the host, as {error}.")
            needs_advice = True
    if needs_advice:
        print(CUDA_ADVICE)
