"""The drop-ins for spconv where spconv itself is no oracle: gradients, fusion, and the habits of 1.x."""

import copy
import pickle
import socket

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

import anyops.torch
from anyops.dropins.spconv import Activation, v1
from anyops.dropins.spconv import pytorch as v2
from anyops.dropins.spconv.functional import HashTable, sparse_add
from programs import LISTEN, python, write_tree
from sparse_models import sample, tensor_on, with_statistics


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture
def chains(monkeypatch):
    """The number of layers in each fused call."""
    lengths, chain = [], anyops.torch.sparse_conv_chain

    def spy(features, sites, layers):
        lengths.append(len(layers))
        return chain(features, sites, layers)

    monkeypatch.setattr(anyops.torch, "sparse_conv_chain", spy)
    return lengths


def dense_weight(layer):
    """`[Cout,Cin,*kernel]`."""
    return (
        layer.weight.movedim((-1, -2), (0, 1))
        if isinstance(layer, v1.SparseConvolution)
        else layer.weight.movedim(-1, 1)
    ).cpu()


def at(dense, sparse):
    return dense.movedim(1, -1)[sparse.indices.long().cpu().unbind(1)]


@pytest.mark.parametrize("layout", [v1, v2])
@pytest.mark.parametrize("kind", ["submanifold", "regular", "transposed", "inverse", "pool"])
def test_gradients_are_those_of_dense_layers(layout, kind, device, shaders):
    features, *grid = sample([7, 9, 6], count=200)
    x = tensor_on(device, layout, features.requires_grad_(), *grid)
    kernel, steps = (3, 2, 4), ((2, 1, 2), (1, 0, 2))
    if kind == "inverse":
        x = layout.SparseConv3d(3, 3, kernel, *steps, indice_key="down").to(device)(x)
    layer = {
        "submanifold": layout.SubMConv3d(3, 4, (3, 1, 5)),
        "regular": layout.SparseConv3d(3, 4, kernel, *steps),
        "transposed": layout.SparseConvTranspose3d(3, 4, kernel, *steps),
        "inverse": layout.SparseInverseConv3d(3, 4, kernel, "down"),
        "pool": layout.SparseMaxPool3d(kernel, *steps),
    }[kind].to(device)
    y, dense = layer(x), x.dense().cpu()
    if kind == "pool":
        dense = functional.max_pool3d(dense, kernel, *steps).relu()
    elif kind in ("transposed", "inverse"):
        dense = functional.conv_transpose3d(dense, dense_weight(layer).transpose(0, 1), layer.bias.cpu(), *steps)
    else:
        steps = steps if kind == "regular" else (1, (1, 0, 2))
        dense = functional.conv3d(dense, dense_weight(layer), layer.bias.cpu(), *steps)
    assert y.spatial_shape == list(dense.shape[2:])
    grad, leaves = torch.randn(y.features.shape), [features, *layer.parameters()]
    results = [
        (rows, *torch.autograd.grad(rows, leaves, grad, retain_graph=True)) for rows in (y.features.cpu(), at(dense, y))
    ]
    assert_close(*results, atol=1e-4, rtol=1e-4)
    assert ("sparse_max_pool" if kind == "pool" else "sparse_conv_backward") in shaders


@pytest.mark.parametrize("layout", [v1, v2])
def test_max_pool_starts_from_0_and_gives_each_tie_the_gradient(layout, device):
    features = torch.tensor([[-1.0, 0, 2, 3], [-1, -1, 2, 1]], requires_grad=True)
    x = tensor_on(device, layout, features, torch.tensor([[0, 0, 0], [0, 0, 1]]).int(), [2, 2], 1)
    y = layout.SparseMaxPool2d(2, 2)(x).features
    y.sum().backward()
    assert y.tolist() == [[0, 0, 2, 3]] and features.grad.tolist() == [[0, 1, 1, 1], [0, 0, 1, 0]]


@pytest.mark.parametrize("saved", ["RSCK", "RSKC", "KRSC"])
@pytest.mark.parametrize("channels, kernel", [(3, 3), (4, (3, 1, 5)), (3, 1), (4, 1)])
def test_saved_weight_layout(saved, channels, kernel, monkeypatch):
    old, new = (layout.SubMConv3d(3, channels, kernel) for layout in (v1, v2))
    weight = old.weight.detach()
    moved = {"RSCK": weight, "RSKC": weight.transpose(-1, -2), "KRSC": weight.movedim(-1, 0)}[saved]
    # With one tap, 2.x kept the memory of 1.x under each of its shapes.
    state = {"weight": weight.view(moved.shape) if kernel == 1 else moved, "bias": old.bias}
    monkeypatch.setenv("SPCONV_SAVED_WEIGHT_LAYOUT", saved)
    for _ in range(2):
        new.load_state_dict(state)
    data = sample([4, 5, 6])
    assert_close(new(v2.SparseConvTensor(*data)).features, old(v1.SparseConvTensor(*data)).features)


def test_another_layout_is_named(monkeypatch):
    old, new = v1.SparseConv3d(4, 4, 3), v2.SparseConv3d(4, 4, 3)
    for layer, other in ((old, new), (new, old)):
        with pytest.raises(RuntimeError, match="another layout.*SPCONV_SAVED_WEIGHT_LAYOUT"):
            layer.load_state_dict(other.state_dict())
    for value, message in (("RSCK", "has the layout KRSC"), ("HWIO", "must be KRSC, RSKC or RSCK")):
        monkeypatch.setenv("SPCONV_SAVED_WEIGHT_LAYOUT", value)
        with pytest.raises((RuntimeError, ValueError), match=message):
            new.load_state_dict(new.state_dict())
    new.weight = old.weight
    with pytest.raises(ValueError, match="not in this layer's layout"):
        new(v2.SparseConvTensor(*sample([5, 5, 5], channels=4)))


def unet(sp):
    def block(conv, **options):
        return sp.SparseSequential(conv, nn.BatchNorm1d(conv.out_channels, **options), nn.ReLU())

    model = sp.SparseSequential(
        block(sp.SubMConv3d(3, 4, 3, indice_key="same"), eps=0.1),
        block(sp.SparseConv3d(4, 6, 3, 2, 1, bias=False, indice_key="down"), affine=False),
        block(sp.SubMConv3d(6, 7, (1, 3, 1)), eps=0.1),
        sp.SubMConv3d(7, 5, 1, indice_key="down"),
        nn.ReLU(),
        block(sp.SparseInverseConv3d(5, 4, 3, "down")),
        sp.SubMConv3d(4, 2, 3, indice_key="same"),
    )
    return with_statistics(model)


@pytest.mark.parametrize("layout", [v1, v2])
def test_fusion_changes_no_result(layout, device, chains, shaders):
    model, data = unet(layout).to(device), sample([7, 9, 5])
    for _ in range(2):
        with nn.modules.module.register_module_forward_hook(lambda *_: None):
            expected = model(tensor_on(device, layout, *data))
        assert not chains
        shaders.clear()
        with torch.inference_mode():
            fused = model(tensor_on(device, layout, *data))
        assert chains == [4, 2] and shaders.count("site_map") == 4
        assert_close((fused.features, fused.indices.cpu()), (expected.features, data[1]), atol=1e-4, rtol=1e-4)
        assert fused.indice_dict.keys() == expected.indice_dict.keys() == {"same", "down"}

        with_gradients = model(tensor_on(device, layout, *data))
        assert chains == [4, 2] * 2
        losses = (output.features.square().sum() for output in (with_gradients, expected))
        assert_close(*(torch.autograd.grad(loss, list(model.parameters())) for loss in losses), atol=1e-3, rtol=1e-3)
        # An edit that no version counter sees must show in the next round.
        model[0][1].running_mean.data += 1
        chains.clear()


@torch.no_grad()
def test_fusion_skips_no_hook_subclass_or_training(chains):
    class Doubled(nn.ReLU):
        def forward(self, rows):
            return 2 * rows

    x, seen = v2.SparseConvTensor(*sample([5, 5, 5])), []
    first, conv, norm = v2.SubMConv3d(3, 3, 3), v2.SubMConv3d(3, 4, 3), nn.BatchNorm1d(4)
    model = v2.SparseSequential(first, conv, norm, Doubled())
    model(x)
    assert chains.pop() == 2 and norm.num_batches_tracked == 1
    assert_close(model.eval()(x).features, 2 * norm(conv(first(x)).features))
    assert chains == [2]
    for register in (
        conv.register_forward_hook,
        norm.register_forward_pre_hook,
        nn.modules.module.register_module_forward_hook,
    ):
        seen.clear()
        with register(lambda *_: seen.append(True)):
            model(x)
        assert seen


def test_only_frozen_layers_fuse_in_training(chains):
    x = v2.SparseConvTensor(*sample([5, 5, 5]))
    frozen, trained = v2.SubMConv3d(3, 3, 3).requires_grad_(False), v2.SubMConv3d(3, 3, 3)
    # As DataParallel copies a layer.
    replica = trained._replicate_for_data_parallel()
    replica.weight, replica.bias = trained.weight * 1, trained.bias * 1
    v2.SparseSequential(frozen, nn.ReLU(), replica, nn.ReLU(), frozen, nn.ReLU())(x).features.sum().backward()
    assert chains == [1] and trained.weight.grad.any()


@pytest.mark.parametrize("layout", [v1, v2])
@pytest.mark.parametrize("fused", [False, True])
def test_half_precision_copies_and_no_sites(layout, fused, device):
    model, (features, coords, *grid) = unet(layout).to(device), sample([7, 9, 5])
    with torch.set_grad_enabled(not fused):
        expected = model(tensor_on(device, layout, features, coords, *grid))
        for other in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
            assert_close(other(tensor_on(device, layout, features, coords, *grid)).features, expected.features)
        empty = model(tensor_on(device, layout, features[:0], coords[:0], *grid))
        assert empty.features.shape == (0, 2) and not empty.dense().any()

        model = layout.SparseSequential(layout.SubMConv3d(3, 4, 3), layout.SparseConv3d(4, 2, 3, 2)).to(device)
        expected = model(tensor_on(device, layout, features, coords, *grid)).features
        halved = model.half()(tensor_on(device, layout, features.half(), coords, *grid)).features
        assert_close(halved, expected.half(), atol=5e-3, rtol=5e-3)


def test_indices_can_be_edited_between_layers(device):
    conv, x = v2.SubMConv2d(3, 3, 3).to(device), tensor_on(device, v2, *sample([4, 4]))
    y = conv(x)
    y.indices[:, 1:] *= 2
    y.spatial_shape = [8, 8]
    assert_close(conv(y).features, y.features @ conv.weight[:, 1, 1].T + conv.bias)


def test_habits_of_the_first_version():
    features, *grid = sample([5, 5, 5])
    x = v1.SparseConvTensor(features, *grid)
    one_tap = v1.SparseConv3d(3, 2, 1, stride=2, bias=False)
    assert_close(one_tap(x).features, features @ one_tap.weight[0, 0, 0])

    first, second = (v1.SubMConv3d(3, 3, kernel, indice_key="key") for kernel in [(1, 3, 3), (3, 1, 3)])
    second.load_state_dict({"weight": first.weight.view(3, 1, 3, 3, 3), "bias": first.bias})
    assert_close(first(x).features, second(x).features)
    out_coords, coords, pairs, counts, shape = x.indice_dict["key"]
    assert out_coords is coords and (pairs.shape, counts[4], shape) == ((9, 2, 40), 40, [5, 5, 5])

    assert v1.SparseSequential(nn.ReLU())(x) is x and x.features.min() == 0


@pytest.mark.parametrize("fused", [False, True])
@torch.no_grad()
def test_the_first_version_puts_a_larger_kernel_on_a_keys_pairs(fused, device):
    first, later = (v1.SubMConv3d(1, 1, size, bias=False, indice_key="key").to(device) for size in [(1, 3, 3), 3])
    later.weight.view(-1).copy_(torch.arange(27))
    coords = torch.tensor([[0, 1, 1, 0], [0, 1, 1, 1], [0, 1, 1, 2]]).int()
    x = tensor_on(device, v1, torch.tensor([[1.0], [10], [100]]), coords, [3, 3, 3], 1)
    first(x)
    assert (v1.SparseSequential(later, nn.ReLU()) if fused else later)(x).features.tolist() == [[54], [543], [430]]
    with pytest.raises(ValueError, match="must agree"):
        v1.SubMConv3d(1, 1, (1, 1, 3), indice_key="key")(x)


@pytest.mark.parametrize("layout", [v1, v2])
def test_neighbours_read_a_repeated_voxels_first_row(layout, device):
    features, coords, *grid = sample([5, 6, 4], count=100)
    again = torch.tensor([3, 70, 3, 11])
    own, rows = torch.randn(4, 3, requires_grad=True), torch.cat([torch.arange(100), again]).to(device)
    x = tensor_on(device, layout, torch.cat([features.requires_grad_(), own]), coords[rows.cpu()], *grid)
    once = tensor_on(device, layout, features, coords, *grid)
    assert_close(x.dense(), once.dense())

    same, down = layout.SubMConv3d(3, 4, (3, 1, 5)), layout.SparseConv3d(3, 2, 3, 2, 1, indice_key="down")
    others = [layout.SparseSequential(down, layout.SparseInverseConv3d(2, 3, 3, "down")), layout.SparseMaxPool3d(2, 2)]
    back, pool = (layer.to(device) for layer in others)
    same.to(device)
    # A later row's output is what its voxel would get if that row were the only one.
    alone = [same(once.replace_feature(features.index_put((at,), row).to(device))) for at, row in zip(again, own)]
    later = [y.features[at] for y, at in zip(alone, again.tolist())]
    expected = torch.cat([same(once).features, torch.stack(later)]), back(once).features[rows], pool(once).features
    found = [layer(x).features for layer in (same, back, pool)]
    grads, leaves = [torch.randn_like(one) for one in found], [features, own, same.weight, down.weight]
    results = [(*outputs, *torch.autograd.grad(outputs, leaves, grads)) for outputs in (found, expected)]
    assert_close(*results, atol=1e-4, rtol=1e-4)

    model = unet(layout).to(device)
    with nn.modules.module.register_module_forward_hook(lambda *_: None):
        apart = model(tensor_on(device, layout, x.features, x.indices, *grid)).features
    assert_close(model(tensor_on(device, layout, x.features, x.indices, *grid)).features, apart, atol=1e-4, rtol=1e-4)
    with pytest.raises(ValueError, match="must lie within"):
        model(tensor_on(device, layout, x.features, x.indices, [5, 6, 3], 2))


def test_means_and_global_pools(device):
    features, *grid = sample([7, 9, 6], count=200)
    x, kernel = tensor_on(device, v2, features.requires_grad_(), *grid), ((3, 2, 4), (2, 1, 2), (1, 0, 2))
    y = v2.SparseAvgPool3d(*kernel)(x)
    sums, counts = (functional.avg_pool3d(one.dense().cpu(), *kernel) for one in (x, x.replace_feature(x.features**0)))
    results = [
        (rows, *torch.autograd.grad(rows.sin().sum(), features, retain_graph=True))
        for rows in (y.features.cpu(), at(sums, y) / at(counts, y))
    ]
    assert_close(*results, atol=1e-4, rtol=1e-4)
    assert len(y.indices) == counts[:, 0].count_nonzero()

    x = tensor_on(
        device, v2, torch.tensor([[-1.0, 4], [5, 6], [-3, 8]]), torch.tensor([[1, 0], [0, 0], [1, 2]]), [3], 2
    )
    assert v2.SparseSequential(v2.SparseGlobalMaxPool())(x).tolist() == [[5, 6], [-1, 8]]
    assert v2.SparseGlobalAvgPool()(x).tolist() == [[5, 6], [-2, 6]]


def test_sums_on_different_sites(device):
    data = [sample([7, 9], count=count) for count in (20, 50, 0)]
    parts = [tensor_on(device, v2, features.requires_grad_(), *grid) for features, *grid in data]
    total, leaves = v2.AddTableMisaligned()(parts), [features for features, *_ in data[:2]]
    dense = total.dense(), sum(part.dense() for part in parts)
    assert_close(*((one, *torch.autograd.grad(one.sin().sum(), leaves, retain_graph=True)) for one in dense))
    assert len(total.indices) == dense[1][:, 0].count_nonzero() and not total.indice_dict

    x, up = parts[1], v2.SparseInverseConv2d(3, 2, 3, "a").to(device)
    wide = v2.SparseConv2d(3, 3, 3, 1, 1, indice_key="a").to(device)(x)
    expected = up(wide + at(x.dense().cpu(), wide).to(device))
    assert_close(up(sparse_add(x, wide)).features, expected.features)
    with pytest.raises(ValueError, match="spatial_shape"):
        sparse_add(x, tensor_on(device, v2, *sample([7, 8])))


@torch.no_grad()
def test_activations_and_modules_that_take_sparse_tensors():
    x, conv = v2.SparseConvTensor(*sample([5, 4])), v2.SubMConv2d(3, 3, 3).eval()
    plain, norm = conv(x).features, with_statistics(v2.SparseBatchNorm(3))
    model = v2.SparseSequential(conv, norm, v2.SparseIdentity(), v2.SparseReLU())
    assert_close(model(x).features, norm(plain).relu())
    conv.act_alpha = 0.2
    for name, function in (("ReLU", torch.relu), ("Sigmoid", torch.sigmoid), ("LeakyReLU", nn.LeakyReLU(0.2))):
        conv.act_type = getattr(Activation, name)
        assert_close(v2.SparseSequential(copy.deepcopy(conv), nn.ReLU())(x).features, function(plain).relu())
        assert_close(conv(x, x).features, function(function(plain) + x.features))
    assert (x.thrust_allocator, x._timer, x.int8_scale) == (None, None, None)


def test_hash_table(device):
    def ints(*values):
        return torch.tensor(values, device=device)

    table = HashTable(device, torch.int64, torch.int64, 8)
    assert table.query(ints(5))[1].tolist() == [True]
    table.insert(ints(5, -3, 5, 2**40), ints(1, 2, 3, 4))
    table.insert(ints(-3), ints(9))
    values, absent = table.query(ints(2**40, 4, 5, -3, 2**41), ints(7, 7, 7, 7, 7))
    assert values.tolist() == [4, 7, 1, 2 if device.type == "cpu" else 9, 7] and absent.tolist() == [0, 1, 0, 0, 1]
    assert table.insert_exist_keys(ints(6, -3), ints(60, 30)).tolist() == [1, 0]
    assert [one.tolist() for one in table.items()] == [[-3, 5, 2**40], [30, 1, 4], [3]]
    assert table.assign_arange_().item() == 3 and table.query(ints(2**40, -3))[0].tolist() == [2, 0]
    with pytest.raises(TypeError, match="int64"):
        table.insert(ints(1).int())


def test_misuse_is_named():
    x = v2.SubMConv3d(3, 3, 3, indice_key="key")(v2.SparseConvTensor(*sample([5, 5, 5])))
    with pytest.raises(ValueError, match="indice_key 'key' must agree"):
        v2.SubMConv3d(3, 3, 5, indice_key="key")(x)
    with pytest.raises(ValueError, match="earlier layer with indice_key 'other'"):
        v2.SparseInverseConv3d(3, 3, 3, "other")(x)
    with pytest.raises(ValueError, match="kernel_size must have 3"):
        v1.SparseConv3d(3, 3, (3, 3))
    with pytest.raises(ValueError, match="groups"):
        v2.SparseConv3d(4, 4, 3, groups=2)


TRAINING = """
import copy
import spconv.pytorch as spconv
import torch
from torch import distributed, nn
from torchvision.ops import roi_align

def loss(model, rank):
    torch.manual_seed(rank)
    x = spconv.SparseConvTensor.from_dense(torch.randn(1, 8, 8, 3) * (torch.rand(1, 8, 8, 1) > 0.6))
    return roi_align(model(x), [torch.tensor([[0.0, 0, 3, 3]])], 2).square().sum()

distributed.init_process_group("gloo")
rank = distributed.get_rank()
torch.manual_seed(9)
layers = spconv.SubMConv2d(3, 4, 3), nn.ReLU(), spconv.SparseConv2d(4, 2, 3, 2, 1), spconv.ToDense()
model = spconv.SparseSequential(*layers)
alone, before = copy.deepcopy(model), nn.utils.parameters_to_vector(model.parameters())
shared = nn.parallel.DistributedDataParallel(model)
loss(shared, rank).backward()
((loss(alone, 0) + loss(alone, 1)) / 2).backward()
for trained in (model, alone):
    torch.optim.SGD(trained.parameters(), 0.1).step()

mine, expected = (nn.utils.parameters_to_vector(trained.parameters()).detach() for trained in (model, alone))
both = [torch.empty_like(mine) for _ in range(2)]
distributed.all_gather(both, mine)
assert torch.equal(*both) and not torch.equal(mine, before)
torch.testing.assert_close(mine, expected)
assert {"sparse_conv_backward", "roi_align_backward"} <= set(ran)
distributed.destroy_process_group()
open(f"agreed{rank}", "w").close()
"""


def test_two_processes_under_torchrun_train_a_step_and_agree(tmp_path):
    write_tree(tmp_path, {"train.py": LISTEN + TRAINING})
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    torchrun = ["-m", "torch.distributed.run", "--nproc_per_node=2", "--master_addr=127.0.0.1", f"--master_port={port}"]
    loopback = socket.if_indextoname(1)
    python(
        tmp_path,
        "-m",
        "anyops",
        "run",
        "--replace",
        "spconv,torchvision",
        *torchrun,
        "train.py",
        GLOO_SOCKET_IFNAME=loopback,
    )
    assert sorted(path.name for path in tmp_path.glob("agreed*")) == ["agreed0", "agreed1"]
