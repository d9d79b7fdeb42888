"""What the set `trellis` has besides spconv."""

import pytest
import torch
from torch.testing import assert_close

from anyops.dropins import _flash_attn
from programs import python, write_tree


def attend(q, k, v):
    return torch.einsum("hqk,khc->qhc", (torch.einsum("qhc,khc->hqk", q, k) / q.shape[2] ** 0.5).softmax(2), v)


@pytest.mark.skipif(torch.__version__ < "2", reason="TRELLIS needs PyTorch 2")
def test_attention_stays_within_each_sequence():
    qkv = torch.randn(8, 3, 2, 4, generator=torch.Generator().manual_seed(0))
    q, kv, halves, uneven = qkv[:, 0], qkv[:, 1:], torch.tensor([0, 4, 8]), torch.tensor([0, 3, 8])
    batch = qkv.view(2, 4, 3, 2, 4)
    wanted = torch.stack([attend(*item.unbind(1)) for item in batch])
    assert_close(_flash_attn.flash_attn_qkvpacked_func(batch), wanted)
    if torch.__version__ >= "2.1":
        means = batch[:, :, 2].mean(1, keepdim=True).expand_as(wanted)
        assert_close(_flash_attn.flash_attn_qkvpacked_func(batch, softmax_scale=1e-9), means)
    assert_close(_flash_attn.flash_attn_kvpacked_func(batch[:, :, 0], batch[:, :, 1:]), wanted)
    assert_close(_flash_attn.flash_attn_varlen_qkvpacked_func(qkv, halves, 4), wanted.flatten(0, 1))
    crossed = torch.cat([attend(q[:3], *kv[:4].unbind(1)), attend(q[3:], *kv[4:].unbind(1))])
    assert_close(_flash_attn.flash_attn_varlen_kvpacked_func(q, kv, uneven, halves, 5, 4), crossed)


def test_a_checkout_keeps_the_packages_that_are_installed(tmp_path):
    program = """
        import flash_attn, spconv.pytorch, torch
        from kaolin.utils.testing import check_tensor

        shapes = [None, 3], [2], [3, 3]
        print(flash_attn.ORIGINAL, *(check_tensor(torch.ones(2, 3), shape, throw=False) for shape in shapes))
    """
    write_tree(tmp_path, {"trellis/modules/sparse/basic.py": "", "flash_attn.py": "ORIGINAL = 1", "main.py": program})
    assert python(tmp_path, "-m", "anyops", "run", "main.py") == "1 True False False\n"
