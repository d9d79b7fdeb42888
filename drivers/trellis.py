"""Takes a training step with narrow copies of TRELLIS's sparse models, on made-up voxels, and predicts with them.

The checkout needs its submodule. Convolutions are also compared with PyTorch's dense ones.

At commit 6b0d647 it passes without a GPU on Python 3.12, PyTorch 2.13 and NumPy 2.5. It passes on an H200 with
PyTorch 2.11, with empty stand-ins for open3d and rembg.
"""

from common import Checkout, copy_of_checkout, report

PROGRAM = """
import torch
from trellis import models
from trellis.modules import sparse as sp

torch.manual_seed(0)
coords = (torch.rand(2, 8, 8, 8) < 0.15).nonzero().int().cuda()
x = sp.SparseTensor(torch.randn(len(coords), 8).cuda(), coords)

layer = sp.SparseConv3d(8, 16, 3).cuda()
with torch.backends.cudnn.flags(enabled=False):
    dense = torch.nn.functional.conv3d(x.dense(), layer.conv.weight.movedim(-1, 1), layer.conv.bias, padding=1)
torch.testing.assert_close(layer(x).feats, dense.movedim(1, -1)[coords.long().unbind(1)], atol=1e-4, rtol=1e-4)

# Its strided layer names spconv without importing it, unless the batch has one item.
down, up = sp.SparseConv3d(8, 16, 2, 2, padding=0, indice_key="a"), sp.SparseInverseConv3d(16, 8, 2, indice_key="a")
assert torch.equal(up.cuda()(down.cuda()(x[0])).coords, x[0].coords)


def step(name, model, predict):
    # Many layers start as zeros, which would hide the ones before them.
    for weight in model.parameters():
        if not weight.any():
            weight.data.copy_(torch.randn(weight.shape) * 0.02)
    optimiser = torch.optim.SGD(model.cuda().parameters(), 1e-2)
    loss = predict(model).float().square().mean()
    loss.backward()
    for layer in model.modules():
        if isinstance(layer, sp.SparseConv3d):
            assert layer.conv.weight.grad.isfinite().all() and layer.conv.weight.grad.any()
    optimiser.step()
    with torch.no_grad():
        after = predict(model.eval()).float().square().mean()
    print(f"{name}: {loss.item():.5f} {after.item():.5f}")
    assert after < loss


times, image = torch.tensor([100.0, 900.0]).cuda(), torch.randn(2, 5, 16).cuda()
narrow = dict(resolution=8, model_channels=256, num_blocks=2, num_heads=4)
for name, half in ("flow", False), ("flow in float16", True):
    model = models.SLatFlowModel(
        **narrow, in_channels=8, out_channels=8, cond_channels=16, io_block_channels=[32], use_fp16=half
    )
    step(name, model, lambda model: model(x, times, image).feats)

narrow.update(latent_channels=8, window_size=4)
step("encoder", models.SLatEncoder(**narrow, in_channels=8), lambda model: model(x, sample_posterior=False).feats)

decoder = models.SLatMeshDecoder(**narrow, representation_config={"use_color": False})
meshes = decoder.to_representation
decoder.to_representation = lambda voxels: voxels
step("mesh decoder", decoder, lambda model: model(x).feats)
with torch.no_grad():
    print("vertices:", *(len(mesh.vertices) for mesh in meshes(decoder(x))))
"""


def drive(checkout: Checkout) -> None:
    checkout.write("sparse_models.py", PROGRAM)
    output = checkout.run("sparse_models.py")
    for name in "flow", "flow in float16", "encoder", "mesh decoder":
        report(f"{name}, loss before and after", rf"{name}: (\S+) (\S+)", output)
    report("vertices", r"vertices: (\d+) (\d+)", output)


if __name__ == "__main__":
    with copy_of_checkout(__doc__) as copy:
        drive(copy)
