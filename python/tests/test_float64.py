"""Positions and scores with more digits than float32 has."""

import warnings

import numpy as np
import pytest
import torch

import anyops
from samples import boxes, rotated

FAR = np.array([500_000.0, 5_400_000.0])


@pytest.fixture(autouse=True)
def no_warning_yet():
    anyops._hosts.warned.clear()
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "anyops")
        yield


@pytest.fixture(params=["numpy", "cpu", *["cuda"] * torch.cuda.is_available()])
def given(request):
    return np.array if request.param == "numpy" else lambda rows: torch.tensor(np.array(rows), device=request.param)


@pytest.mark.parametrize("cpu", [False, True])
def test_two_small_boxes_on_a_map(given, cpu):
    pair = given(np.array([[0, 0, 0.2, 0.2], [0.02, 0, 0.22, 0.2]]) + np.tile(FAR, 2))
    iou = anyops.box_iou(pair[:1], pair[1:], cpu=cpu)
    assert iou.dtype == pair.dtype and iou.item() == pytest.approx(9 / 11, abs=1e-6)
    assert anyops.nms(pair, given([0.9, 0.8]), 0.5, cpu=cpu).tolist() == [0]


def test_every_op_on_boxes_gives_far_away_what_it_gives_at_the_origin(given):
    rng = np.random.default_rng(0)
    upright, turned, scores = boxes(rng, 50) / 50, rotated(rng, 50) / [50, 50, 50, 50, 1], given(rng.random(50))
    # A row of padding must not pull the origin away.
    upright[0], turned[0] = -np.tile(FAR, 2), [*-FAR, 0, 0, 0]
    for near, shift, calls in [
        (upright, np.tile(FAR, 2), [anyops.nms, anyops.nms_owner, anyops.soft_nms, anyops.box_iou]),
        (turned, [*FAR, 0, 0, 0], [anyops.nms_rotated, anyops.box_iou_rotated]),
    ]:
        for call in calls:
            more = {} if "iou" in call.__name__ else {"iou_threshold": 0.3}
            got, wanted = (
                call(rows, rows if "iou" in call.__name__ else scores, **more)
                for rows in (given(near + shift), given(near.astype(np.float32)))
            )
            for ours, theirs in zip(got, wanted):
                np.testing.assert_allclose(ours.tolist(), theirs.tolist(), atol=1e-5)


def test_integer_boxes_past_float32(given):
    pair = given(np.array([[0, 0, 10, 10], [1, 0, 11, 10]]) + 2**30)
    assert anyops.box_iou(pair[:1], pair[1:]).item() == pytest.approx(9 / 11)


def test_scores_that_float32_would_tie_keep_their_order(given):
    apart = given([[10.0 * at, 0, 10.0 * at + 1, 1] for at in range(5)])
    scores = given([0.5, 0.5 + 2e-12, np.nan, 0.5 + 1e-12, -np.inf])
    assert anyops.nms(apart, scores, 0.5).tolist() == [2, 1, 3, 0, 4]
    narrow = anyops.nms(apart, given(np.float32([0.4, 0.7, np.nan, 0.6, -np.inf])), 0.5, score_threshold=0.5)
    assert anyops.nms(apart, scores, 0.5, score_threshold=0.5).tolist() == narrow.tolist()


def test_points_on_a_map_find_their_voxels_and_keep_their_places(given):
    corner = np.array([*FAR, 0])
    points = corner + [[0.01, 0.01, 0.01], [0.06, 0.01, 0.01], [0.07, 0.02, 0.01], [0.0, 0.13, 0.0], [-0.01, 0, 0]]
    found = anyops.voxelize(given(points), [0.05] * 3, [*corner, *corner + 0.2], 2, 9)
    assert found.coords.tolist() == [[0, 0, 0], [0, 0, 1], [0, 2, 0]] and found.counts.tolist() == [1, 2, 1]
    wanted = [[points[0], [0] * 3], points[1:3], [points[3], [0] * 3]]
    np.testing.assert_allclose(found.voxels.tolist(), wanted, rtol=0, atol=1e-6)
    np.testing.assert_allclose(found.means[1].tolist(), points[1:3].mean(0), rtol=0, atol=1e-6)


def test_what_cannot_be_honoured_is_warned_of_once(given):
    small = np.array([0, 0, 0.2, 0.2]) + 0.01
    spread, features = given([small, small + np.tile(FAR, 2), small - np.tile(FAR, 2)]), given(np.ones((1, 1, 2, 2)))
    for call, words in [
        (lambda: anyops.box_iou(spread, spread), "too far apart"),
        (lambda: anyops.roi_align(features, given([[0.0, 0, 0, 1, 1]]), 1), "float64 features"),
    ]:
        with pytest.warns(RuntimeWarning, match=words):
            call()
        call()
