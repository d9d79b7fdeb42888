"""A small seeded call of every op, for NumPy or PyTorch."""

import numpy as np

import anyops

GRID = (2, [5, 6, 7])


def boxes(rng, count, side=40):
    corners = rng.uniform(0, side * 0.7, (count, 2))
    return np.hstack([corners, corners + rng.uniform(2, side * 0.4, (count, 2))])


def rotated(rng, count):
    return np.hstack([rng.uniform(5, 20, (count, 4)), rng.uniform(-3, 3, (count, 1))])


def with_image(rng, boxes):
    return np.hstack([rng.integers(0, 2, (len(boxes), 1)), boxes])


def coords(rng, count=60):
    shape = [GRID[0], *GRID[1]]
    return np.stack(np.unravel_index(rng.choice(np.prod(shape), count, replace=False), shape), 1)


def on_sites(op, **fixed):
    def call(features, coords, *parameters, **options):
        return op(features, anyops.Sites(coords, *GRID), *parameters, **fixed, **options)

    return call


def _there_and_back(features, coords, down, up, **options):
    sites, kernel = anyops.Sites(coords, *GRID), {"stride": 2, "padding": 1, **options}
    coarse, _ = anyops.sparse_conv(features, sites, down, kind="regular", **kernel)
    return anyops.sparse_inverse_conv(coarse, sites, up, **kernel)


def _make():
    rng = np.random.default_rng(0)
    normal = lambda *shape: rng.standard_normal(shape)  # noqa: E731
    maps, rois = normal(2, 3, 10, 12), with_image(rng, boxes(rng, 5))
    ranked = boxes(rng, 40), rng.random(40)
    sparse = normal(60, 4), coords(rng)
    positions = rng.uniform(-1, 6, (2, 2, 3, 4))
    roi = {"output_size": (3, 2), "spatial_scale": 0.25}

    def given(op, **fixed):
        return lambda *arrays, **options: op(*arrays, **fixed, **options)

    def pyramid(fine, coarse, rois, **options):
        return anyops.multi_scale_roi_align([fine, coarse], rois, 2, [0.25, 0.125], canonical_size=40, **options)

    def pairs(coords, **options):
        return anyops.indice_pairs(anyops.Sites(coords, *GRID), 3, kind="regular", stride=2, **options)

    def lookup(fine, coarse, coords, **options):
        return anyops.correlation_lookup([fine, coarse], coords, 1, **options)

    flight = np.random.default_rng(1)
    line = np.eye(7)[6] + np.arange(5)[:, None] * np.eye(7)[0] / 10
    keyframes = flight.normal(line, 0.01), flight.normal(1, 0.05, (5, 4, 6)), np.array([8, 7, 3, 2.0])
    edges = {"ii": [0, 1, 2, 3, 4], "jj": [1, 2, 3, 4, 3]}
    flow = flight.normal(np.indices((4, 6))[::-1], 0.5, (5, 2, 4, 6)), flight.random((5, 2, 4, 6))

    def adjust(poses, disps, intrinsics, *measured, **options):
        motion_only = len(measured) == 2
        found = anyops.bundle_adjust(
            poses, disps, intrinsics, *edges.values(), *measured, motion_only=motion_only, **options
        )
        return found[: 4 - motion_only]

    def votes(poses, disps, intrinsics, thresholds, **options):
        return anyops.depth_filter(poses, disps, intrinsics, [3, 1], thresholds, **options)

    scan = np.random.default_rng(2)
    cloud, queries = scan.normal(size=(90, 3)), scan.normal(size=(12, 3))
    turned = np.hstack([scan.normal(size=(5, 3)), scan.uniform(1, 3, (5, 4))])
    clouds, asking, holding = {"counts": [70, 20]}, {"query_counts": [5, 7]}, {"box_counts": [3, 2]}

    places = np.random.default_rng(2)

    def between(low, high, *shape):
        # A finite difference must not step over a whole position, where the slope jumps.
        return places.integers(low, high, shape) + places.uniform(0.05, 0.95, shape)

    locations = (between(-1, 4, 2, 5, 2, 2, 3, 2) + 0.5) / [[[4, 3]], [[2, 2]]]
    attention = places.normal(size=(2, 16, 2, 3)), locations, places.random((2, 5, 2, 2, 3))
    layer = [places.normal(size=shape) / 2 for shape in ((2, 4, 5, 6), (3, 4, 3, 3), 3, (2, 9, 5, 6))]
    layer.insert(1, between(-2, 2, 2, 18, 5, 6))

    def attend(value, *samples, **options):
        return anyops.deformable_attention(value, [(3, 4), (2, 2)], *samples, **options)

    def modulated(features, offsets, weight, bias, mask, **options):
        return anyops.deform_conv(features, offsets, weight, bias, mask=mask, padding=1, **options)

    heads = np.random.default_rng(2)
    head = np.concatenate([heads.uniform(5, 30, (2, 4, 50)), heads.random((2, 5, 50))], 1)
    level = heads.normal(size=(2, 2, 4, 5)), heads.normal(0, 0.3, (2, 8, 4, 5)), boxes(heads, 40)

    def proposals(*level, **options):
        return anyops.propose(*([array] for array in level), [(30, 40), (35, 25)], max_output=12, **options)

    def softly(boxes, scores, groups, **options):
        return anyops.soft_nms(boxes, scores, groups=groups, **options)

    # The function, how many of its first arrays get a gradient, and the arrays.
    return {
        "roi_align": (given(anyops.roi_align, **roi, aligned=True), 1, maps, rois),
        "roi_align-max": (given(anyops.roi_align, **roi, mode="max"), 1, maps, rois),
        "multi_scale_roi_align": (pyramid, 2, maps, normal(2, 3, 5, 6), rois),
        "roi_align_rotated": (given(anyops.roi_align_rotated, **roi), 1, maps, with_image(rng, rotated(rng, 5))),
        "roi_pool": (given(anyops.roi_pool, **roi), 1, maps, rois),
        "crop_and_resize": (given(anyops.crop_and_resize, **roi, dialect="neural_motifs"), 1, maps, rois),
        "nms": (given(anyops.nms, iou_threshold=0.2), 0, *ranked),
        "nms-owner": (given(anyops.nms_owner, iou_threshold=0.2, offset=1), 0, *ranked),
        "nms_rotated": (given(anyops.nms_rotated, iou_threshold=0.2), 0, rotated(rng, 40), ranked[1]),
        "soft_nms": (anyops.soft_nms, 0, *ranked),
        "soft_nms-groups": (softly, 0, *ranked, np.arange(40) % 3),
        "detect": (given(anyops.detect, masks=2, letterboxes=anyops.letterbox((60, 80), (40, 40))), 0, head),
        "instance_masks": (given(anyops.instance_masks, spatial_scale=0.25), 0, maps, heads.normal(size=(5, 3)), rois),
        "propose": (proposals, 0, *level),
        "box_iou": (anyops.box_iou, 2, boxes(rng, 6), boxes(rng, 7)),
        "box_iou_rotated": (anyops.box_iou_rotated, 0, rotated(rng, 6), rotated(rng, 7)),
        "voxelize": (
            given(anyops.voxelize, voxel_size=[1] * 3, range=[-2] * 3 + [2] * 3, max_points=2, max_voxels=30),
            0,
            normal(80, 4),
        ),
        "indice_pairs": (pairs, 0, sparse[1]),
        "sparse_conv-same": (on_sites(anyops.sparse_conv, kind="submanifold"), 1, *sparse, normal(5, 3, 3, 3, 4)),
        "sparse_conv-down": (
            on_sites(anyops.sparse_conv, kind="regular", stride=2),
            1,
            *sparse,
            normal(5, 3, 3, 3, 4),
            normal(5),
        ),
        "sparse_conv-inverse": (_there_and_back, 1, *sparse, normal(5, 3, 3, 3, 4) / 4, normal(2, 3, 3, 3, 5) / 4),
        "sparse_max_pool": (on_sites(anyops.sparse_max_pool, kernel_size=2, stride=2), 1, *sparse),
        "sparse_to_dense": (on_sites(anyops.sparse_to_dense), 1, *sparse),
        "dense_to_sparse": (anyops.dense_to_sparse, 1, normal(2, 3, 4, 5) * (rng.random((2, 1, 4, 5)) < 0.4)),
        "correlation_lookup": (lookup, 2, normal(2, 3, 4, 6, 6), normal(2, 3, 4, 3, 3), positions),
        "correlation": (
            given(anyops.correlation, radius=1, levels=2, ii=[1, 0], jj=[0, 0]),
            2,
            normal(2, 8, 3, 4),
            normal(1, 8, 6, 6),
            positions,
        ),
        "deformable_attention": (attend, 3, *attention),
        "deform_conv": (given(anyops.deform_conv, padding=1), 3, *layer[:3]),
        "deform_conv-modulated": (modulated, 5, *layer),
        "bundle_adjust": (adjust, 0, *keyframes, *flow, np.full((1, 4, 6), 0.1)),
        "bundle_adjust-motion": (adjust, 0, *keyframes, *flow),
        "frame_distance": (given(anyops.frame_distance, **edges), 0, *keyframes),
        "reproject": (given(anyops.reproject, **edges), 0, *keyframes),
        "back_project": (anyops.back_project, 0, *keyframes),
        "depth_filter": (votes, 0, *keyframes, np.array([0.02, 0.05])),
        "farthest_points": (given(anyops.farthest_points, samples=6, **clouds), 0, cloud),
        "ball_query": (given(anyops.ball_query, radius=1, max_points=4, **clouds, **asking), 0, cloud, queries),
        "nearest_neighbours": (given(anyops.nearest_neighbours, **clouds, **asking), 0, cloud, queries),
        "points_in_boxes": (given(anyops.points_in_boxes, **clouds, **holding), 0, cloud, turned),
        "box_members": (given(anyops.box_members, grid=(2, 3, 4), **clouds, **holding), 0, cloud, turned),
    }


class Sample:
    def __init__(self, name, function, differentiable, *arrays):
        self.name, self.op, self.function, self.differentiable = name, name.partition("-")[0], function, differentiable
        self.arrays = [array.astype(np.float32) if array.dtype.kind == "f" else array for array in arrays]

    def __repr__(self):
        return self.name

    def __call__(self, *arrays, **options):
        """The arrays among the op's results."""
        results = self.function(*(arrays or self.arrays), **options)
        results = results if isinstance(results, tuple) else [results]
        return [result.coords if isinstance(result, anyops.Sites) else result for result in results]


SAMPLES = [Sample(name, *call) for name, call in _make().items()]
