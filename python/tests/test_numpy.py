import copy
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest

import anyops
from samples import GRID, SAMPLES, boxes, coords

MAPS = np.arange(16, dtype=np.float32).reshape(1, 1, 4, 4)
ROIS = [[0, 0, 0, 4, 4]]


@pytest.mark.parametrize("sample", SAMPLES, ids=repr)
def test_shaders_agree_with_references(sample, shaders):
    wanted = sample(cpu=True)
    assert not shaders
    for got, expected in zip(sample(), wanted):
        assert got.dtype == expected.dtype and got.size
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-4)
    assert sample.op in shaders


@pytest.mark.parametrize("sample", SAMPLES, ids=repr)
@pytest.mark.parametrize("cpu", [False, True])
def test_strides_and_byte_order_change_nothing(sample, cpu):
    odd = [np.flip(np.asfortranarray(np.flip(array)).astype(array.dtype.newbyteorder())) for array in sample.arrays]
    for got, expected in zip(sample(*odd, cpu=cpu), sample(cpu=cpu)):
        np.testing.assert_array_equal(got, expected)


def test_needs_no_pytorch():
    program = "import sys, anyops; anyops.box_iou([[0, 0, 1, 1]], [[0, 0, 1, 2]]); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_features_keep_their_type_in_either_memory_order(dtype):
    maps = np.concatenate([MAPS, -MAPS], axis=1).astype(dtype)
    for layout in [maps, np.ascontiguousarray(maps.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)]:
        output = anyops.roi_align(layout, ROIS, 1, aligned=True)
        assert output.dtype == dtype and output.flatten().tolist() == [7.5, -7.5]


@pytest.mark.parametrize("groups", [[7, 7, 8], [2**40, 2**40, 2**40 + 2**32], [0.5, 0.5, 0.25]])
def test_groups_may_be_any_numbers(groups):
    assert anyops.nms([[0, 0, 1, 1]] * 3, None, 0.5, groups=groups).tolist() == [0, 2]


@pytest.mark.parametrize("cpu", [False, True])
@pytest.mark.parametrize(
    "call, error, words",
    [
        (lambda cpu: anyops.nms(np.zeros((3, 5)), None, 0.5, cpu=cpu), ValueError, "boxes"),
        (lambda cpu: anyops.nms(np.zeros(4), None, 0.5, cpu=cpu), ValueError, "boxes"),
        (lambda cpu: anyops.nms(np.zeros([1] * 20), None, 0.5, cpu=cpu), ValueError, "boxes has 20 axes"),
        (lambda cpu: anyops.nms(np.zeros((3, 4)), [1], 0.5, cpu=cpu), ValueError, "scores"),
        (lambda cpu: anyops.nms(None, None, 0.5, cpu=cpu), TypeError, "boxes must hold real numbers"),
        (lambda cpu: anyops.nms(np.zeros((3, 4)), None, "high", cpu=cpu), TypeError, "iou_threshold"),
        (lambda cpu: anyops.nms(np.zeros((3, 4)), None, 0.5, max_output=-1, cpu=cpu), ValueError, "max_output"),
        (lambda cpu: anyops.roi_align(MAPS, [[3, 0, 0, 4, 4]], 2, cpu=cpu), ValueError, "batch index"),
        (lambda cpu: anyops.roi_align(MAPS.astype(int), ROIS, 2, cpu=cpu), TypeError, "features must hold floats"),
        (lambda cpu: anyops.roi_align(MAPS, ROIS, 10**6, cpu=cpu), ValueError, "output_size"),
        (lambda cpu: anyops.roi_align(MAPS, ROIS, (1, 2, 3), cpu=cpu), ValueError, "output_size"),
        (lambda cpu: anyops.roi_align(MAPS, ROIS, 2, mode="min", cpu=cpu), ValueError, "avg or max"),
        (lambda cpu: anyops.multi_scale_roi_align([], ROIS, 2, [], cpu=cpu), ValueError, "features"),
        (lambda cpu: anyops.sparse_to_dense([[1.0]], anyops.Sites([[0, 2**32]], 1, [4]), cpu=cpu), ValueError, "32"),
        (lambda cpu: anyops.sparse_to_dense([[1.0]], anyops.Sites([[0, 0.5]], 1, [4]), cpu=cpu), TypeError, "coords"),
        (lambda cpu: anyops.correlation(MAPS, MAPS, np.zeros((1, 2, 4, 4)), 1, 1, ii=[0], cpu=cpu), ValueError, "jj"),
    ],
)
def test_bad_input_is_named(call, error, words, cpu):
    with pytest.raises(error, match=words):
        call(cpu)


def test_layers_share_a_site_map_but_not_a_refused_one(shaders):
    features, weight = np.ones((2, 1), np.float32), np.ones((1, 3, 1), np.float32)
    cells = np.array([[0, 1], [0, 2]])
    sites = anyops.Sites(cells, 1, [4])
    cells[1] = cells[0]
    for _ in range(2):
        output, same = anyops.sparse_conv(features, sites, weight, kind="submanifold")
        assert same is sites and output.tolist() == [[2], [2]]
    assert shaders.count("site_map") == 1
    assert pickle.loads(pickle.dumps(sites)).spatial_shape == (4,)

    twice = anyops.Sites(cells, 1, [4])
    for _ in range(2):
        with pytest.raises(ValueError, match="coords"):
            anyops.sparse_conv(features, twice, weight, kind="submanifold")


@pytest.mark.parametrize("cpu", [False, True])
def test_a_chain_gives_what_its_layers_give(cpu, shaders):
    rng = np.random.default_rng(1)
    features, sites = rng.standard_normal((60, 3)), anyops.Sites(coords(rng), *GRID)
    weights, (scale, bias) = rng.standard_normal((5, 3, 3, 3, 3, 3)) / 4, rng.standard_normal((2, 3))
    down = {"kind": "regular", "stride": 2, "padding": 1}
    layers = [
        anyops.ConvLayer(weights[0], "submanifold", scale=scale, bias=bias, relu=True),
        anyops.ConvLayer(weights[1], **down),
        anyops.ConvLayer(weights[2], "submanifold"),
        anyops.ConvLayer(weights[3], "submanifold", bias=bias),
        anyops.ConvLayer(weights[4], **down, inverse_of=sites),
    ]
    got, stages = anyops.sparse_conv_chain(features, sites, layers, cpu=cpu)
    assert shaders.count("site_map") == (0 if cpu else 3)

    wanted = np.maximum(
        anyops.sparse_conv(features, sites, weights[0], kind="submanifold", cpu=True)[0] * scale + bias, 0
    )
    wanted, coarse = anyops.sparse_conv(wanted, sites, weights[1], **down, cpu=True)
    wanted, _ = anyops.sparse_conv(wanted, coarse, weights[2], kind="submanifold", cpu=True)
    wanted, _ = anyops.sparse_conv(wanted, coarse, weights[3], bias, kind="submanifold", cpu=True)
    wanted = anyops.sparse_inverse_conv(wanted, sites, weights[4], **down, cpu=True)
    np.testing.assert_allclose(got, wanted, atol=1e-4)
    assert stages[0] is stages[4] is sites and stages[1] is stages[3]
    assert stages[1].spatial_shape == coarse.spatial_shape == (3, 3, 4)
    np.testing.assert_array_equal(stages[1].coords, coarse.coords)


def test_an_edited_pyramid_looks_up_its_edges():
    rng = np.random.default_rng(2)
    first, second = rng.standard_normal((2, 3, 8, 4, 4))
    positions = rng.uniform(0, 4, (2, 2, 4, 4))
    head, tail = (anyops.CorrelationPyramid(first[part], second[part], 1, 2) for part in (slice(2), slice(2, 3)))
    whole = head.append(tail)
    assert (len(head), len(whole)) == (2, 3)
    for pyramid, ii, jj in [(whole.select([2, 0]), [2, 0], [2, 0]), (whole.pair([0, 1], [2, 2]), [0, 1], [2, 2])]:
        wanted = anyops.correlation(first[ii], second[jj], positions, 1, 2, cpu=True)
        np.testing.assert_allclose(pyramid.lookup(positions), wanted, atol=1e-4)
    with pytest.raises(ValueError, match="edges"):
        whole.select([3])


def test_emptying_the_cache_spares_what_is_in_use():
    pyramid = anyops.CorrelationPyramid(MAPS, MAPS, 0, 1)
    anyops.empty_cache()
    np.testing.assert_array_equal(pyramid.lookup(np.ones((1, 2, 4, 4))), 5 * MAPS)


def test_other_threads_run_during_a_call():
    """With switching all but off, the counter moves only if the call lets go of the GIL."""
    many = boxes(np.random.default_rng(3), 3000, 4000).astype(np.float32)
    ticks, stop, interval = [], threading.Event(), sys.getswitchinterval()

    def tick():
        while not stop.wait(1e-4):
            ticks.append(None)

    thread = threading.Thread(target=tick)
    thread.start()
    sys.setswitchinterval(1000)
    try:
        before = len(ticks)
        anyops.box_iou(many, many)
        assert len(ticks) > before
    finally:
        sys.setswitchinterval(interval)
        stop.set()
        thread.join()


ROWS, WEIGHT = np.ones((1, 1)), np.full((1, 1, 1), 3.0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: anyops.sparse_conv(ROWS, [[0, 1]], WEIGHT, kind="regular"), TypeError, "sites must be a Sites"),
        (lambda: anyops.sparse_to_dense(ROWS, [[0, 1]]), TypeError, "sites must be a Sites"),
        (lambda: anyops.sparse_conv_chain(ROWS, anyops.Sites([[0, 1]], 1, [4]), [WEIGHT]), TypeError, "ConvLayer"),
        (lambda: anyops.Sites(None, 1, [4]), TypeError, "coords"),
        (lambda: anyops.multi_scale_roi_align({"0": MAPS}, [[0] * 5], 2, [1]), TypeError, "list of levels"),
        (lambda: anyops.CorrelationPyramid(MAPS, MAPS, 1, 1).append(MAPS), TypeError, "other must be"),
        (lambda: anyops.CorrelationPyramid(MAPS, MAPS, 1, 1).select(np.array([False])), TypeError, "truth value"),
        (lambda: anyops.CorrelationPyramid(MAPS, MAPS, 1, 1).select([0.5]), TypeError, "^indices cannot"),
        (lambda: anyops.CorrelationPyramid(MAPS, MAPS, 1, 1).select([1]), ValueError, r"^indices\[0\] is 1"),
        (lambda: anyops.CorrelationPyramid(MAPS, MAPS, 1, 1).pair([0], None), TypeError, "^jj cannot"),
        (lambda: anyops.nms([[0, 0, 1, 1]], None, 10**400), ValueError, "iou_threshold"),
    ],
)
def test_an_argument_of_the_wrong_kind_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_chain_runs_the_layers_of_a_generator():
    layers = (anyops.ConvLayer(WEIGHT, "submanifold") for _ in range(2))
    assert anyops.sparse_conv_chain(ROWS, anyops.Sites([[0, 1]], 1, [4]), layers, cpu=True)[0].item() == 9


def test_a_pyramid_survives_a_deep_copy():
    pyramid, positions = anyops.CorrelationPyramid(MAPS, MAPS, 1, 1), np.ones((1, 2, 4, 4))
    assert np.array_equal(copy.deepcopy(pyramid).lookup(positions), pyramid.lookup(positions))


@pytest.mark.parametrize("cpu", [False, True])
def test_an_empty_list_is_no_rows(cpu):
    point = [[0, 0, 0]]
    assert anyops.nms([], [], 0.5, groups=[], cpu=cpu).shape == anyops.nms_rotated([], [], 0.5, cpu=cpu).shape == (0,)
    assert [part.shape for part in anyops.soft_nms(np.array([]), [], cpu=cpu)] == [(0,), (0,)]
    assert anyops.box_iou([[0, 0, 1, 1]], [], cpu=cpu).shape == (1, 0)
    for pool in (anyops.roi_align, anyops.roi_align_rotated):
        assert pool(MAPS, [], 2, cpu=cpu).shape == (0, 1, 2, 2)
    assert anyops.points_in_boxes(point, [], cpu=cpu).tolist() == [-1]
    assert anyops.ball_query([], point, 1, 2, cpu=cpu).tolist() == [[-1, -1]]
    with pytest.raises(ValueError, match="boxes"):
        anyops.nms(np.zeros((0, 3)), [], 0.5, cpu=cpu)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda sites: pickle.loads(pickle.dumps(sites))])
def test_a_copy_of_sites_has_the_cells_that_they_were_made_with(duplicate):
    cells = np.array([[0, 1]])
    sites = anyops.Sites(cells, 1, [3])
    cells[0, 1] = 2
    assert anyops.sparse_to_dense(np.float32([[5]]), duplicate(sites), cpu=True).tolist() == [[[0, 5, 0]]]
