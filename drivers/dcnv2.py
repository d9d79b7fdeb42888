"""Trains a small network of DCNv2's layers beside the same one on torchvision's kernel, and runs DCNv2's own checks.

The two networks' losses and weights must match to 1e-4. Its gradcheck fails unless offsets near a cell's edge are moved
away, so they are. At commit c7f778f it passes on lavapipe with CPU tensors, on Python 3.11 and PyTorch 2.10.
"""

from common import Checkout, copy_of_checkout, report
from detectors import run_counting

# The repository has layers, but no model.
TRAIN = """
import copy
import torch
import torchvision
import dcn_v2

def train(model, device):
    optimizer, losses = torch.optim.SGD(model.to(device).parameters(), lr=0.5), []
    for _ in range(4):
        loss = (model(images.to(device)) - targets.to(device)).square().mean()
        optimizer.zero_grad(), loss.backward(), optimizer.step()
        losses.append(loss.item())
    return losses, {name: value.cpu() for name, value in model.state_dict().items()}

torch.manual_seed(0)
torch.backends.cudnn.allow_tf32 = False
layers = dcn_v2.DCN(4, 8, 3, 1, 1, deformable_groups=2), torch.nn.Tanh(), dcn_v2.DCN(8, 2, 3, 2, 1)
for layer in layers[::2]:
    # Away from exactly -1, where torchvision has another slope.
    layer.conv_offset_mask.bias.data.normal_()
model, images, targets = torch.nn.Sequential(*layers), torch.randn(2, 4, 12, 16), torch.rand(2, 2, 6, 8)
ours = train(copy.deepcopy(model), "cuda")
dcn_v2.dcn_v2_conv = lambda x, offset, mask, weight, bias, *sizes: torchvision.ops.deform_conv2d(
    x, offset, weight, bias, *sizes[:3], mask
)
torch.testing.assert_close(ours, train(model, "cpu"), atol=1e-4, rtol=1e-4)
print("losses", *ours[0])
"""
# Its script goes on to deformable pooling, which we lack.
CHECK = """
import torch
import testcuda

def gradcheck(function, inputs, eps, **tolerances):
    # A difference across a cell's edge is no derivative, so offsets that are within reach of one move away.
    offset = inputs[1].data
    offset += 4 * eps * ((offset - offset.round()).abs() < 2 * eps)
    return torch.autograd.gradcheck(function, inputs, eps=eps, **tolerances)

torch.manual_seed(0)
testcuda.gradcheck = gradcheck
testcuda.check_zero_offset()
testcuda.check_gradient_dconv()
testcuda.example_dconv()
"""


def drive(checkout: Checkout) -> None:
    checkout.write("train.py", TRAIN)
    output = run_counting(checkout, "train.py", "deform_conv deform_conv_backward")
    report("first and last losses", r"losses (\S+) .* (\S+)", output)
    if checkout.stops_early:
        return
    checkout.write("check.py", CHECK)
    output = run_counting(checkout, "check.py", "deform_conv deform_conv_backward")
    assert "Zero offset passed" in output and "check_gradient_dconv:  True" in output, output


if __name__ == "__main__":
    with copy_of_checkout(__doc__) as copy:
        drive(copy)
