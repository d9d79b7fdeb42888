"""The drop-ins for STEP, FactorizableNet, neural-motifs and SECOND, on answers that can be worked out by hand."""

import math

import numpy as np
import pytest
import torch
import torchvision
from torch import nn
from torch.nn.utils.rnn import pack_sequence, unpack_sequence
from torch.testing import assert_close

from anyops.dropins import cython_boxes, factorizablenet, neural_motifs, roi_layers, second
from anyops.dropins.spconv import utils
from programs import python, write_tree

# Rows 0 and 2 have an IoU of exactly 0.5 when both ends count, and row 3 lies within row 1.
DETS = np.array([[0, 0, 9, 9, 0.6], [20, 0, 39, 19, 0.7], [0, 0, 9, 4, 0.9], [21, 1, 24, 4, 0.5]], np.float32)


def test_each_nms_has_its_own_order_and_border(device):
    boxes, scores = torch.from_numpy(DETS[:, :4]).to(device), torch.from_numpy(DETS[:, 4]).to(device)
    kept = [1, 2, 3] if device.type == "cpu" else [0, 1, 2, 3]
    assert_close(roi_layers.nms(boxes, scores, 0.5), torch.tensor(kept, device=device))
    assert_close(roi_layers.nms(boxes[:0], scores[:0], 0.5), torch.zeros(0, dtype=torch.int64))
    assert_close(factorizablenet.nms_gpu(DETS, 0.49).cpu(), torch.tensor([0, 1, 3], dtype=torch.int32))
    assert factorizablenet.nms(DETS[:0], 0.5) == []
    assert factorizablenet.nms(DETS, 0.5, retain_all=True).tolist() == [2, 1, 2, 3]
    assert cython_boxes.nms(DETS, 0.5) == second.nms_cc(DETS, 0.5) == [2, 1, 3]
    assert cython_boxes.nms_new(DETS, 0.9) == [2, 1]
    assert second.nms_gpu(DETS, 0.5) == [2, 1, 0, 3]

    keep = np.full(4, -1, np.int32)
    assert utils.non_max_suppression(DETS, keep, 0.49, 0) == 3 and keep.tolist() == [0, 1, 3, -1]
    keep = torch.full([4], -1, dtype=torch.int32)
    assert neural_motifs.nms_apply(keep, boxes, 0.49) == 3 and keep.tolist() == [0, 1, 3, -1]
    order = np.array([3, 2, 1, 0], np.int32)
    assert [utils.non_max_suppression_cpu(DETS, order, 0.5, eps)[3:] for eps in (0, 0.5, 1, 2)] == [[0], [0], [], []]


def test_apply_nms_limits_each_image(device):
    torch.manual_seed(0)
    corners, scores, counts = torch.rand(90, 2) * 30, torch.rand(90), [50, 0, 37, 3, 0]
    boxes, expected = torch.cat([corners, corners + 6 + torch.rand(90, 2) * 12], dim=1), []
    for rows in torch.arange(90).split(counts):
        rows = rows[scores[rows].argsort(descending=True)[:20]]
        expected.append(rows[torchvision.ops.nms(boxes[rows] + torch.tensor([0, 0, 1, 1]), scores[rows], 0.3)[:8]])
    scores, boxes = scores.to(device), boxes.to(device)
    keep, kept = neural_motifs.apply_nms(scores, boxes, 20, 8, np.array(counts), 0.3)
    assert_close(keep, torch.cat(expected).to(device))
    assert kept == [len(rows) for rows in expected]
    assert_close(neural_motifs.apply_nms(scores[:50], boxes[:50], 20, 8, nms_thresh=0.3), expected[0].to(device))


def test_roi_layers_on_a_ramp(device, shaders):
    ramp, rois = torch.arange(12.0) + 16 * torch.arange(7.0)[:, None] - 200, torch.tensor([[1.0, 4, 2, 16, 8]])
    features = torch.stack([ramp * 0, ramp])[:, None]
    # The x and the y that each layer reads.
    rows = {
        roi_layers.ROIAlign((2, 3), 0.5, 0): ([3, 5, 7], [1.75, 3.25]),
        roi_layers.ROIPool((2, 3), 0.5): ([4, 6, 8], [2, 4]),
        factorizablenet.RoIPool(2, 3, 0.5): ([4, 6, 8], [2, 4]),
        factorizablenet.RoIAlign(2, 3, 0.5): ([2, 5.5, 9], [1, 5]),
        factorizablenet.RoIAlignAvg(1, 2, 0.5): ([3.75, 7.25], [3]),
        factorizablenet.RoIAlignMax(1, 2, 0.5): ([5.5, 9], [5]),
        neural_motifs.RoIAlignFunction(2, 3, spatial_scale=0.5): ([2, 5, 8], [1, 4]),
    }
    for layer, (xs, ys) in rows.items():
        expected = torch.tensor([[[[x + 16.0 * y - 200 for x in xs] for y in ys]]], device=device)
        assert_close(layer(features.to(device), rois.to(device)), expected)
        assert not layer.state_dict()
    assert len(shaders) == len(rows)


def test_cython_overlaps():
    overlaps = cython_boxes.bbox_overlaps(DETS[:2], DETS[2:, :4])
    assert overlaps.dtype == np.float64 and overlaps.tolist() == [[0.5, 0], [0, 0.04]]
    assert cython_boxes.bbox_intersections(DETS[2:], DETS[:2]).tolist() == [[0.5, 0], [0, 0.04]]
    assert cython_boxes.bbox_intersections(DETS[:2], DETS[2:]).tolist() == [[1, 0], [0, 1]]
    assert cython_boxes.bbox_overlaps(DETS[:0], DETS).shape == (0, 4)


def test_union_masks():
    masks = cython_boxes.draw_union_boxes(np.array([[10, 10, 13, 14, 11, 12, 14, 18]], np.float32), 2)
    assert masks.dtype == np.float32 and masks.tolist() == [[[[1, 0.5], [0, 0]], [[0.25, 0.5], [0.5, 1]]]]
    assert cython_boxes.draw_union_boxes(np.zeros((0, 8), np.float32), 3).shape == (0, 2, 3, 3)
    with pytest.raises(ZeroDivisionError, match="bbox_pairs"):
        cython_boxes.draw_union_boxes(np.ones((1, 8), np.float32), 3)


def test_seconds_angles_turn_y_toward_x():
    # The long box runs through (2, -2), so it covers the first square and misses the second.
    long, squares = np.array([[0, 0, 10, 2, math.pi / 4]]), np.array([[2, -2, 1, 1, 0], [2, 2, 1, 1, 0]])
    for criterion, share in [(-1, 0.05), (0, 1), (1, 0.05), (2, 1)]:
        assert_close(second.rotate_iou_gpu_eval(long, squares, criterion), np.array([[share, 0]], np.float32))
    assert_close(second.rotate_iou_gpu(squares, long), np.array([[0.05], [0]], np.float32))
    assert second.rotate_iou_gpu(long[:0], squares).shape == (0, 2)
    dets = np.column_stack([np.concatenate([squares, long]), [0.2, 0.1, 0.9]])
    assert (
        second.rotate_nms_gpu(dets, 0.01) == second.rotate_nms_cc(dets, 0.01) == second.rotate_nms_cc(dets, 0) == [2, 1]
    )


def test_distant_float64_boxes():
    # Squares of 0.2 m, 2 cm apart, whose IoU is 9/11.
    dets = np.array([[500_000, 5_400_000, 0.2, 0.2, 0, 0.9], [500_000, 5_400_000.02, 0.2, 0.2, 0, 0.8]])
    corners = dets[:, None, :2] + 0.1 * np.array([[-1, -1], [-1, 1], [1, 1], [1, -1]])
    upright, order, everywhere = np.column_stack([corners[:, 0], corners[:, 2], dets[:, 5]]), [0, 1], np.ones((2, 2))
    for table in (second.rotate_iou_gpu(dets, dets), utils.rbbox_iou(corners, corners, everywhere, 0)):
        assert table[0, 1] == pytest.approx(9 / 11, abs=1e-4)
    for threshold, kept in ((0.8, [0]), (0.83, [0, 1])):
        assert second.rotate_nms_cc(dets, threshold) == second.rotate_nms_gpu(dets, threshold) == kept
        assert utils.rotate_non_max_suppression_cpu(corners, order, everywhere, threshold) == kept
        assert utils.non_max_suppression_cpu(upright, order, threshold) == kept
    # With both ends included, it is 59/61.
    for threshold, kept in ((0.96, [0]), (0.97, [0, 1])):
        assert cython_boxes.nms(upright, threshold) == factorizablenet.nms_gpu(upright, threshold).tolist() == kept


FORKED = """
    import logging, multiprocessing
    import numpy as np
    import torch
    from anyops.dropins import cython_boxes, factorizablenet, neural_motifs, raft, roi_layers, second, torchvision
    from anyops.dropins.spconv import pytorch as spconv, utils

    torch.set_num_threads(1)
    x, boxes = torch.randn(1, 2, 6, 8), torch.tensor([[0, 0, 4, 3, 0.5], [0, 1, 4, 3, 0.7]])
    dets, rotated, grid = boxes.numpy(), np.array([[0, 0, 2, 1, 0.3, 0.5]] * 2, "f"), ([1, 1, 1], [0, 0, 0, 5, 5, 5])
    network = spconv.SparseSequential(spconv.SubMConv2d(2, 3, 3), torch.nn.ReLU(), spconv.SparseMaxPool2d(2)).eval()

    def cpu_code():
        return [
            cython_boxes.nms(dets, 0.5), second.rotate_nms_cc(rotated, 0.5),
            roi_layers.nms(boxes[:, :4], boxes[:, 4], 0.5),
            utils.VoxelGenerator(*grid, 2).generate(dets), spconv.PointToVoxel(*grid, 5, 9, 2)(boxes),
        ]

    def gpu_code():
        return [
            torchvision.batched_nms(boxes[:, :4], boxes[:, 4], torch.zeros(2), 0.5),
            torchvision.roi_align(x, [boxes[:, :4]], 2), factorizablenet.RoIAlign(2, 2, 1)(x, boxes),
            neural_motifs.apply_nms(boxes[:, 4], boxes[:, :4]), second.rotate_iou_gpu(rotated, rotated),
            raft.CorrBlock(x, x, 2, 1)(x), network(spconv.SparseConvTensor.from_dense(x.movedim(1, -1))).dense(),
        ]

    def check(_):
        said = []
        handler = logging.Handler(logging.INFO)
        handler.emit = said.append
        logging.getLogger("anyops").addHandler(handler)
        logging.getLogger("anyops").setLevel(logging.INFO)
        torch.testing.assert_close(cpu_code(), expected[0])
        assert not said
        torch.testing.assert_close(gpu_code(), expected[1], atol=1e-4, rtol=1e-4)
        return len(said)

    with torch.no_grad():
        expected = cpu_code(), gpu_code()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(*pool.map(check, [0]))
        print(*torch.utils.data.DataLoader([0], num_workers=1, collate_fn=check, multiprocessing_context="fork"))
"""


def test_drop_ins_work_in_forked_pools_and_workers(tmp_path):
    write_tree(tmp_path, {"main.py": FORKED})
    assert python(tmp_path, "main.py") == "1\n1\n"


def highway_by_steps(lstm, sequence):
    """One sequence at a time, with PyTorch's own cell for the first four gates."""
    hidden, weight = lstm.hidden_size, lstm.weight
    for layer, bias in enumerate(lstm.bias.view(-1, 5 * hidden)):
        width = sequence.shape[1]
        direct, weight = weight[: width * 6 * hidden].view(width, -1), weight[width * 6 * hidden :]
        recurrent, weight = weight[: 5 * hidden**2].view(hidden, -1), weight[5 * hidden**2 :]
        state, memory, outputs = torch.zeros(1, hidden), torch.zeros(1, hidden), {}
        for time in sorted(range(len(sequence)), reverse=layer % 2 == 1):
            row, four = sequence[time][None], slice(4 * hidden)
            cell = (direct[:, four].T, recurrent[:, four].T, bias[four], torch.zeros(4 * hidden))
            gate = (row @ direct[:, 4 * hidden : 5 * hidden] + (state @ recurrent + bias)[:, 4 * hidden :]).sigmoid()
            state, memory = torch.lstm_cell(row, (state, memory), *cell)
            outputs[time] = state = torch.lerp(row @ direct[:, 5 * hidden :], state, gate)
        sequence = torch.cat([outputs[time] for time in range(len(sequence))])
    return sequence


def test_highway_lstm():
    torch.manual_seed(0)
    lstm = neural_motifs.AlternatingHighwayLSTM(5, 3, num_layers=3, recurrent_dropout_probability=0.5)
    assert {name: len(value) for name, value in lstm.state_dict().items()} == {"weight": 333, "bias": 45}
    assert lstm.bias.view(3, 5, 3).sum((0, 2)).tolist() == [0, 9, 0, 0, 0]
    block = lstm.weight[90:135].view(3, 15)[:, 3:6]
    assert_close(block @ block.T, torch.eye(3))

    nn.init.normal_(lstm.bias)
    sequences = [torch.randn(length, 5) for length in (2, 4, 1, 4)]
    packed = pack_sequence(sequences, enforce_sorted=False)
    output, final = lstm.eval()(packed)
    results = [torch.cat(unpack_sequence(output)), torch.cat([highway_by_steps(lstm, one) for one in sequences])]
    assert final is None
    assert_close(*((rows, *torch.autograd.grad(rows.square().sum(), [lstm.weight, lstm.bias])) for rows in results))

    dropped = [rows == 0 for rows in unpack_sequence(lstm.train()(packed)[0])]
    assert torch.cat(dropped).any() and all((rows == rows[0]).all() for rows in dropped)
