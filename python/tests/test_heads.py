"""Whole jobs against the same steps in torchvision."""

import numpy as np
import pytest
import torch
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.rpn import RegionProposalNetwork, RPNHead
from torchvision.ops import MultiScaleRoIAlign, box_convert, nms

import anyops


@pytest.mark.parametrize("cpu", [False, True])
def test_detect_takes_torchvisions_steps(device, cpu):
    torch.manual_seed(0)
    head = torch.cat([torch.rand(3, 2, 900) * 320, torch.rand(3, 2, 900) * 80 + 20, torch.rand(3, 5 + 4, 900) ** 8], 1)
    head[1, 4:9] *= 0.3
    prototypes, pictures = torch.randn(3, 4, 80, 80), [(480, 640), (333, 200), (320, 320)]
    letterboxes = [anyops.letterbox(picture, (320, 320)) for picture in pictures]
    found = anyops.detect(head.to(device), masks=4, max_output=150, letterboxes=letterboxes, cpu=cpu)
    masks = anyops.instance_masks(prototypes.to(device), found.coefficients, found.rois, 0.25, cpu=cpu)

    counts = found.counts.tolist()
    assert max(counts) == 150 > min(counts) > 0
    outputs = (tensor.cpu().split(counts) for tensor in (found.boxes, found.scores, found.classes, masks))
    for anchors, maps, (scale, left, top, width, height), *got in zip(head.mT, prototypes, letterboxes, *outputs):
        boxes, (scores, classes) = box_convert(anchors[:, :4], "cxcywh", "xyxy"), anchors[:, 4:9].max(1)
        members = [((classes == label) & (scores > 0.25)).nonzero()[:, 0] for label in range(5)]
        keep = torch.cat([rows[nms(boxes[rows], scores[rows], 0.45)] for rows in members])
        keep = keep[scores[keep].argsort(descending=True)[:150]]
        in_picture = ((boxes[keep] - torch.tensor([left, top] * 2)) / scale).clamp(min=0)
        x1, y1, x2, y2 = boxes[keep].T[..., None, None] / 4
        x, y = torch.arange(80), torch.arange(80)[:, None]
        whole = torch.einsum("km,mhw->khw", anchors[keep, 9:], maps).sigmoid()
        cropped = whole * ((x >= x1) & (x < x2) & (y >= y1) & (y < y2))
        wanted = [in_picture.minimum(torch.tensor([width, height] * 2)), scores[keep], classes[keep], cropped]
        torch.testing.assert_close(got, wanted)


@pytest.mark.parametrize("cpu", [False, True])
@torch.no_grad()
def test_propose_is_torchvisions_region_proposal_network(device, cpu):
    torch.manual_seed(0)
    features = {str(stride): torch.randn(2, 8, 128 // stride, 192 // stride) for stride in (4, 8, 16)}
    images, levels = ImageList(torch.zeros(2, 3, 128, 192), [(128, 192), (100, 150)]), list(features.values())
    generator, head = AnchorGenerator([[16], [32], [64]], [[0.5, 1, 2]] * 3), RPNHead(8, 3)
    for parameter in head.parameters():
        parameter.normal_(0, 0.15)
    network = RegionProposalNetwork(generator, head, 0.7, 0.3, 256, 0.5, {"testing": 200}, {"testing": 120}, 0.7)
    wanted = network.eval()(images, features)[0]

    scores, deltas = head(levels)
    anchors = generator(images, levels)[0].split([level[0].numel() for level in scores])
    lists = [[level.to(device) for level in given] for given in (scores, deltas, anchors, levels)]
    found = anyops.propose(*lists[:3], images.image_sizes, max_candidates_per_level=200, max_output=120, cpu=cpu)
    assert found.counts.tolist() == [len(boxes) for boxes in wanted]
    torch.testing.assert_close(found.rois[:, 1:].cpu(), torch.cat(wanted), rtol=0, atol=1e-4)
    crops = anyops.multi_scale_roi_align(lists[3], found.rois, 3, [1 / 4, 1 / 8, 1 / 16], sampling_ratio=2, cpu=cpu)
    pooled = MultiScaleRoIAlign(list(features), 3, 2)(features, wanted, images.image_sizes)
    torch.testing.assert_close(crops.cpu(), pooled, rtol=0, atol=1e-4)


def test_rows_of_the_wrong_length_are_refused():
    with pytest.raises(ValueError, match="letterboxes must be rows of 5"):
        anyops.detect(torch.zeros(2, 6, 3), letterboxes=[[1, 0, 0, 9], [9, 1, 0, 0, 9, 9]])
    with pytest.raises(ValueError, match="positive height and width"):
        anyops.letterbox((0, 5), (8, 8))


@pytest.mark.parametrize("kind", [np.array, torch.tensor, torch.Size, lambda row: list(torch.tensor(row))])
def test_sizes_and_letterboxes_may_be_arrays_or_tensors(kind):
    fit = anyops.letterbox(kind([720, 1280]), kind([640, 640]))
    assert repr(fit) == "(0.5, 0, 140, 1280, 720)"
    head = torch.tensor([[[10.0], [10], [4], [4], [1]]])
    for letterboxes in (kind([2, 0, 4, 50, 50]), [kind([2, 0, 4, 50, 50])]):
        assert anyops.detect(head, letterboxes=letterboxes, cpu=True).boxes.tolist() == [[4, 2, 6, 4]]


@pytest.mark.parametrize("size", [None, 640, "64", (720, 1280, 3), (float("nan"), 5), [(1, 2), (3, 4)]])
def test_a_bad_size_is_named(size):
    with pytest.raises((TypeError, ValueError), match="^picture must be"):
        anyops.letterbox(size, (640, 640))
