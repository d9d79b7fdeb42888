"""Cases of every op, in each element type and with each backward pass. The page gets their answers from the CPU."""

import json
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

random = np.random.default_rng(0)


def noise(*shape):
    return random.uniform(-1, 1, shape).astype(np.float32)


def upright_boxes(count, side):
    corners = random.uniform(0, side, (count, 2))
    return np.hstack([corners, corners + random.uniform(1, side / 2, (count, 2))]).astype(np.float32)


def box_calls():
    boxes, scores, groups = upright_boxes(300, 100), noise(300), random.integers(3, size=300)
    rotated = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2], noise(300, 1)])
    caps = {"max_candidates_per_group": 80, "max_output_per_group": 20, "max_output": 50}
    yield "nms", {"iou_threshold": 0.3}, {"boxes": upright_boxes(5000, 100), "scores": noise(5000)}
    yield "nms", {"iou_threshold": 0.3, **caps}, {"boxes": boxes, "scores": scores, "groups": groups}
    yield "nms_rotated", {"iou_threshold": 0.3}, {"boxes": rotated, "scores": scores}
    for method in ["linear", "gaussian"]:
        yield "soft_nms", {"method": method}, {"boxes": boxes[:60], "scores": scores[:60] + 1}
    yield "box_iou", {}, {"a": boxes[:40], "b": boxes}
    yield "box_iou_rotated", {}, {"a": rotated[:40], "b": rotated}
    yield "boxes_from_centres", {}, {"boxes": boxes}
    yield "boxes_to_rois", {}, {"boxes": boxes, "images": groups}
    grid = {"voxel_size": [0.2, 0.2, 0.5], "range": [-1, -1, -1, 1, 1, 1], "max_points": 3, "max_voxels": 150}
    yield "voxelize", grid, {"points": noise(900, 4)}


def region_calls(features):
    for count, channels in [(3, 3), (60, 8)]:
        rois = np.hstack([random.integers(2, size=(count, 1)), upright_boxes(count, 10)]).astype(np.float32)
        inputs = {"rois": rois, "grad_output": features(count, channels, 3, 3) / 4}
        maps, size = features(2, channels, 12, 14), {"output_size": [3, 3]}
        yield "roi_align", size, {**inputs, "features": maps}
        yield "roi_align", {**size, "mode": "max"}, {**inputs, "features": maps}
        yield "roi_align_rotated", size, {**inputs, "features": maps, "rois": np.hstack([rois, noise(count, 1)])}
        yield "roi_pool", size, {**inputs, "features": maps}
        yield "crop_and_resize", {**size, "dialect": "neural_motifs"}, {**inputs, "features": maps}
        levels = {**size, "spatial_scales": [1, 0.5], "canonical_size": 3, "canonical_level": 1}
        yield "multi_scale_roi_align", levels, {**inputs, "features.0": maps, "features.1": features(2, channels, 6, 7)}
    yield "gather_rows", {}, {"source": features(30, 3), "rows": random.integers(30, size=41)}


def sparse_calls(features):
    coords = np.ascontiguousarray(random.permutation(np.argwhere(noise(2, 6, 8, 10) > 0.5)))
    rows, halved_rows = len(coords), len(np.unique(coords // [1, 2, 2, 2], axis=0))
    grid, halving = {"batch_size": 2, "spatial_shape": [6, 8, 10]}, {"stride": [2, 2, 2]}
    for kind in ["submanifold", "regular", "transposed"]:
        for shape in [[6, 8, 10], [6000, 8000, 10000]]:
            options = {**grid, "spatial_shape": shape, "kind": kind, "kernel_size": [3, 3, 3]}
            yield "indice_pairs", options, {"coords": coords}
    for channels in [3, 16]:
        sites = {"coords": coords, "features": features(rows, channels)}
        weight, bias = features(channels, 3, 3, 3, channels) / 8, noise(channels)
        inputs = {**sites, "weight": weight, "bias": bias, "grad_output": features(rows, channels) / 8}
        yield "sparse_conv", {**grid, "kind": "submanifold"}, inputs
        inputs = {**sites, "weight": weight, "bias": bias, "scale": noise(channels)}
        yield "sparse_conv", {**grid, **halving, "kind": "regular", "relu": True}, inputs
        inputs = {**sites, "grad_output": features(halved_rows, channels)}
        yield "sparse_max_pool", {**grid, **halving, "kernel_size": [2, 2, 2]}, inputs
    yield "sparse_to_dense", grid, {**sites, "grad_output": features(2, channels, 6, 8, 10)}
    dense = features(2, 2, 9, 9).round()
    yield "dense_to_sparse", {}, {"dense": dense, "grad_output": features(dense.any(axis=1).sum(), 2)}


def correlation_calls(features):
    coords = np.mgrid[:8, :10][None, ::-1].astype(np.float32, order="C") + 2 * noise(1, 2, 8, 10)
    shared = {"coords": coords, "grad_output": features(1, 18, 8, 10) / 4}
    volumes = {"volume.0": features(1, 8, 10, 8, 10), "volume.1": features(1, 8, 10, 4, 5)}
    yield "correlation_lookup", {"radius": 1}, {**shared, **volumes}
    for method in ["volume", "on_demand"]:
        maps = {"fmap1": features(1, 16, 8, 10), "fmap2": features(1, 16, 8, 10)}
        yield "correlation", {"radius": 1, "levels": 2, "method": method}, {**shared, **maps}


def write_cases(folder: Path):
    """Writes the cases, and returns their paths."""
    calls = [(call, np.float32) for call in box_calls()]
    for element in [np.float32, np.float16]:
        for family in [region_calls, sparse_calls, correlation_calls]:
            calls += [(call, element) for call in family(lambda *shape: noise(*shape).astype(element))]
    paths = []
    for index, ((op, options, inputs), element) in enumerate(calls):
        tolerance = 1e-5 if element is np.float32 else 1e-3
        metadata = {"options": options, "tolerance": {"abs": tolerance, "rel": tolerance}}
        paths.append(folder / f"{index}-{op}-{element.__name__}.safetensors")
        save_file(inputs, paths[-1], {"format": "1", "op": op, **{key: json.dumps(metadata[key]) for key in metadata}})
    return paths
