"""The Rust example's residual backbone, against the same checkpoint in spconv."""

import subprocess
from pathlib import Path

import spconv.pytorch as spconv
import torch
from safetensors.torch import load_file, save_file
from spconv.pytorch.utils import PointToVoxel
from torch import nn

from sparse_models import with_statistics
from test_capture import BINARY


def norm(channels):
    return nn.BatchNorm1d(channels, eps=1e-3)


def residual_backbone():
    class Block(spconv.SparseModule):
        def __init__(self, channels):
            super().__init__()
            self.conv1, self.conv2 = (spconv.SubMConv3d(channels, channels, 3, bias=True) for _ in range(2))
            self.bn1, self.bn2 = norm(channels), norm(channels)

        def forward(self, x):
            y = self.conv2(x.replace_feature(self.bn1(self.conv1(x).features).relu()))
            return x.replace_feature((self.bn2(y.features) + x.features).relu())

    def layer(conv):
        return spconv.SparseSequential(conv, norm(conv.out_channels), nn.ReLU())

    def level(channels, padding):
        down = spconv.SparseConv3d(channels // 2, channels, 3, 2, padding, bias=False)
        return spconv.SparseSequential(layer(down), Block(channels), Block(channels))

    return spconv.SparseSequential(
        conv_input=layer(spconv.SubMConv3d(5, 16, 3, bias=False)),
        conv1=spconv.SparseSequential(Block(16), Block(16)),
        conv2=level(32, 1),
        conv3=level(64, 1),
        conv4=level(128, (0, 1, 1)),
        conv_out=layer(spconv.SparseConv3d(128, 128, (3, 1, 1), (2, 1, 1), bias=False)),
    )


@torch.no_grad()
def test_a_batch_goes_through_centerpoints_backbone_as_in_spconv(tmp_path):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = with_statistics(residual_backbone())
    for module in model.modules():
        # On a CPU, spconv adds a bias only in training.
        module.training = isinstance(module, spconv.SubMConv3d)
        # Its CUDA build would choose one that needs a GPU.
        module.algo = spconv.ConvAlgo.Native
    save_file({f"backbone_3d.{name}": value for name, value in model.state_dict().items()}, tmp_path / "weights")

    features, coords = [], []
    voxelize = PointToVoxel([0.05, 0.05, 0.1], [0, -40, -3, 70.4, 40, 1], 5, 1000, 5)
    for number, count in enumerate([300, 200]):
        points = torch.rand(count, 4) * torch.tensor([1, 0.6, 0.5, 1]) + torch.tensor([3.0 + number, 0, -1, 0])
        points.numpy().tofile(tmp_path / f"{number}.bin")
        voxels, cells, counts = voxelize(nn.functional.pad(points, (0, 1)))
        features.append(voxels.sum(1) / counts[:, None])
        coords.append(nn.functional.pad(cells, (1, 0), value=number))
    wanted = model(spconv.SparseConvTensor(torch.cat(features), torch.cat(coords), [41, 1600, 1408], 2)).dense()

    example = Path(BINARY).parent / "examples/lidar"
    flags = "0.bin 1.bin --network centerpoint --weights weights --map map".split()
    subprocess.run([example, *flags], cwd=tmp_path, check=True)
    difference = load_file(tmp_path / "map")["map"] - wanted.flatten(1, 2)
    assert difference.abs().max() < 1e-5 * wanted.max()
