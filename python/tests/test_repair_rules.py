"""Each rule of `python -m anyops run`, on a program of our own. A set's programs share a process, to save time."""

import functools
import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision

import anyops
from anyops._repair.repositories import EVERY_SET, REPOSITORIES
from anyops._repair.rule import RULES
from programs import write_tree

# By rule: a set that has it, and a program that needs it. Each starts with `HEADER`, on its first line.
HEADER = "import io, pytest, sys, torch, numpy as np; from torch import nn"
PROGRAMS = {}


def program(rule, name, source, needs=None, is_needed=True):
    PROGRAMS[rule] = dict(set=name, source=source, needs=needs, is_needed=is_needed)


program(
    "cuda-device",
    "raft",
    """
    import functools
    name = "cuda:%d" % 1
    layer = nn.Linear(2, 2, device=torch.device(name)).cuda().to(name, torch.float64).to(device=0)
    source = torch.zeros(2)
    for moved in source.cuda(), source.to(name), source.cuda(source.get_device()), torch.Tensor.cuda(source):
        assert moved.add_(1).cuda() is moved and moved.is_cuda
        assert source.sum() == 0 and (moved.is_cuda, torch.cuda.is_available()) == (False, False)
    options = {"device": name}
    torch.ones(1, **options), source.new_ones(1, device=name), functools.partial(torch.ones, device=name)(1)
    torch.Generator("cuda")

    class Own(nn.Module):
        def to(self, device):
            return device, self.cuda()

    assert Own().to("cuda")[0] == dict(device="cuda")["device"] == "cuda"
    """,
)
program(
    "cpu-copies",
    "raft",
    """
    scores = torch.zeros(2).cuda()
    scores.cpu().numpy()[0] = scores.to("cpu")[1] = 1
    assert scores.tolist() == [0, 0] and scores.to(scores.device) is scores
    """,
)
program(
    "cuda-types",
    "raft",
    """
    from torch.cuda import IntTensor
    x = torch.cuda.FloatTensor(2, 3).zero_()
    assert x.type(torch.cuda.LongTensor).dtype == x.type("torch.cuda.LongTensor").dtype == torch.int64
    assert IntTensor([1]).dtype == torch.int32 and not isinstance(x, torch.cuda.FloatTensor)
    """,
)
program(
    "cuda-functions",
    "raft",
    """
    torch.cuda.set_device(torch.cuda.current_device())
    start, end = (torch.cuda.Event(enable_timing=True) for _ in "ab")
    with torch.cuda.device(0), torch.cuda.stream(torch.cuda.Stream()):
        start.record(), torch.ones(1).pin_memory().cuda(), end.record(), torch.cuda.synchronize()
    assert start.elapsed_time(end) > 0 and torch.cuda.device_count() == 0
    counts = torch.histc(torch.tensor([2, 0, 2, -1]).cuda(), bins=3, min=0, max=2)
    assert counts.tolist() == [1, 0, 2] and counts.dtype == torch.int64
    torch.distributed.init_process_group("nccl", store=torch.distributed.HashStore(), rank=0, world_size=1)
    nn.parallel.DistributedDataParallel(nn.Linear(1, 1).cuda(), device_ids=[0])(torch.ones(1))
    torch.distributed.destroy_process_group()
    """,
)
program(
    "cuda-autocast",
    "raft",
    """
    autocast = torch.cuda.amp.autocast
    layer = nn.Linear(2, 2).cuda()

    @autocast(enabled=False)
    def exact(x):
        return layer(x.float())

    with torch.autocast(device_type="cuda"):
        x = torch.ones(1, 2, device="cuda", dtype=torch.half)
        assert layer(x).element_size() == 2 and exact(x).dtype == torch.float32
        assert torch.dot(x[0], x[0].float()).dtype == torch.float32
    assert layer(x.float()).dtype == torch.float32
    if hasattr(torch.amp, "GradScaler"):
        from functools import partial

        assert partial(torch.amp.GradScaler, device="cuda")(init_scale=4.0).get_scale() == 4
    """,
)
program(
    "cuda-checkpoints",
    "raft",
    """
    file = io.BytesIO()
    torch.save(torch.ones(2), file, _use_new_zipfile_serialization=False)
    saved_on_gpu = file.getvalue().replace(b"X\\3\\0\\0\\0cpu", b"X\\6\\0\\0\\0cuda:1")
    assert saved_on_gpu != file.getvalue()
    for place in None, "cuda:0", torch.device("cuda"), lambda storage, _: storage, lambda storage, _: storage.cuda():
        assert torch.load(io.BytesIO(saved_on_gpu), map_location=place).tolist() == [1, 1]
    """,
)
program(
    "half-as-float",
    "droid-slam",
    """
    with torch.autocast("cuda"):
        x = torch.ones(2, device="cuda", dtype=torch.half)
        assert nn.Linear(2, 2)(x + x.half()).dtype == torch.float32 and np.half(1) == 1
    """,
)
program("one-gpu", "step", "assert torch.cuda.device_count() == 1 and not torch.cuda.is_available()")
program(
    "data-parallel",
    "factorizablenet",
    """
    from torch.nn import DataParallel as Base

    class PerImage(Base):
        def forward(self, images):
            inputs = [{"input": images[index].to(device)} for index, device in enumerate(self.device_ids)]
            outputs = self.parallel_apply(self.replicate(self.module, self.device_ids), [[]], inputs)
            return self.gather(outputs, self.output_device)

    model = PerImage(nn.Linear(2, 3))
    assert model([torch.ones(2)]).shape == (3,) and "module.bias" in model.state_dict() and isinstance(model, Base)
    """,
)
program(
    "async-keyword",
    "neural-motifs",
    """
    def move(x, async=False):
        return x.cuda(0,
                      async=async)

    async def later():
        pass

    assert move(torch.ones(1), async=True) == 1 and "async=" == "as" "ync=" and sys._getframe().f_lineno == 9
    """,
)
program(
    "plain-checkpoints",
    "step",
    """
    import argparse, fractions, pickle

    def reloaded(value):
        file = io.BytesIO()
        torch.save(value, file)
        file.seek(0)
        return torch.load(file)

    saved = reloaded(argparse.Namespace(best=np.float64(0.5), counts=np.arange(2), name=np.str_("a")))
    assert (saved.best, saved.counts.tolist(), saved.name) == (0.5, [0, 1], "a")
    if torch.__version__ >= "2.6":
        pytest.raises(pickle.UnpicklingError, reloaded, fractions.Fraction(1, 2))
        assert argparse.Namespace not in torch.serialization.get_safe_globals()
    """,
    is_needed=torch.__version__ >= "2.6",
)
program(
    "forked-workers",
    "clocs",
    """
    import multiprocessing
    from unittest import mock

    # As on a Mac, and on Linux from Python 3.14 on.
    for platform, workers in ("darwin", 0), ("linux", 1):
        multiprocessing.set_start_method(None, force=True)
        with mock.patch("multiprocessing.get_all_start_methods", lambda: ["spawn"]):
            with mock.patch("sys.platform", platform):
                loader = torch.utils.data.DataLoader([5], num_workers=1, collate_fn=lambda rows: rows[0])
        assert loader.num_workers == workers and list(loader) == [5]
    """,
)
program(
    "byte-masks",
    "clocs",
    """
    x = torch.tensor([1.0, 2.0])
    mask = (x > 0) ^ torch.tensor([1, 0]).byte()
    assert torch.masked_select(x, mask).tolist() == x.masked_select(mask).tolist() == [2]
    assert torch.where(mask, x, -x).tolist() == [-1, 2] and x.masked_fill(mask, 0).tolist() == [1, 0]
    """,
)
program(
    "scheduler-verbose",
    "neural-motifs",
    """
    from torch.optim.lr_scheduler import ReduceLROnPlateau
    scheduler = ReduceLROnPlateau(torch.optim.SGD(nn.Linear(1, 1).parameters(), 1), "max", verbose=True, patience=3)
    assert isinstance(scheduler, ReduceLROnPlateau) and scheduler.patience == 3
    """,
    is_needed=torch.__version__ >= "2.7",
)
program(
    "model-urls",
    "neural-motifs",
    """
    from torchvision.models.resnet import conv3x3, model_urls as urls
    assert urls["resnet101"].endswith(".pth") and conv3x3(1, 1).kernel_size == (3, 3)
    """,
    is_needed=not hasattr(torchvision.models.resnet, "model_urls"),
)
program(
    "first-of-scalar", "neural-motifs", "assert type(torch.ones(2).sum().data[0]) is float; torch.eye(2).data[0][1]"
)
program(
    "scalar-as-size",
    "neural-motifs",
    """
    rows = torch.arange(4)
    assert torch.ones(1).new(rows[-1]).shape == (3,) and rows.new(rows[:1]).tolist() == [0]
    """,
)
program(
    "packed-pair",
    "neural-motifs",
    """
    from torch.nn.utils.rnn import PackedSequence
    from lib.lstm.highway_lstm_cuda.alternating_highway_lstm import AlternatingHighwayLSTM

    packed = PackedSequence(torch.ones(3, 2), [2, 1])
    rows, sizes = AlternatingHighwayLSTM(2, 4)(packed)[0]
    assert isinstance(packed, PackedSequence) and rows.shape == (3, 4) and sizes == [2, 1]
    assert len(list(PackedSequence(rows, torch.tensor(sizes)))) == 4
    """,
)
program("volatile", "neural-motifs", "torch.autograd.Variable(torch.ones(1), volatile=True)")
program("empty-by-dim", "neural-motifs", "assert not torch.zeros(1).nonzero().dim() == 0")
program(
    "collections-abc",
    "clocs",
    """
    import collections
    from collections import Iterable, OrderedDict
    assert isinstance([], Iterable) and isinstance(OrderedDict(), collections.Mapping)
    """,
)
program(
    "numpy-aliases",
    "step",
    """
    from numpy import float as real
    assert (np.int, real, np.object, np.NaN != 0, np.product([2, 3])) == (int, float, object, True, 6)
    assert "int" not in vars(np)
    """,
)
program(
    "array-as-number",
    "step",
    """
    assert float(np.full((1, 1), 2.5)) == 2.5 and int("11", 2) == 3 and isinstance(1, int)
    pytest.raises(TypeError, lambda: float(np.ones(2)))
    """,
    is_needed=np.lib.NumpyVersion(np.__version__) >= "2.4.0",
)
program(
    "ragged-choice",
    "step",
    """
    from numpy import random
    options = (None, (0.1, None), (0.3, None))
    assert {random.choice(options) for _ in range(200)} == set(options)
    """,
)
program("float-count", "clocs", "assert np.linspace(*np.array([0, 1, 3.0]))[1] == np.linspace(0, 1, num=3.0)[1] == 0.5")
program(
    "meshgrid-list",
    "clocs",
    "grids = np.meshgrid([1], [2]); grids[0] = grids[1]",
    is_needed=np.lib.NumpyVersion(np.__version__) >= "2.0.0",
)
program(
    "jit-fallback",
    "clocs",
    """
    import fractions, numba

    @numba.jit
    def plain(count, over=2):
        return fractions.Fraction(count, over)

    @numba.jit(fastmath=True)
    def inner(x):
        return int(x) + 1

    def outer(x):
        return float(inner(x))

    outer = numba.njit(outer)
    assert plain(1) == 0.5 and outer(1.5) == inner(1.5) == 2 and inner.signatures
    """,
    needs="numba",
)
program(
    "yaml-loader",
    "factorizablenet",
    """
    import yaml
    assert yaml.load("a: !!python/tuple [1]") == {"a": (1,)} and yaml.load("1", Loader=yaml.BaseLoader) == "1"
    pytest.raises(yaml.YAMLError, yaml.load, "!!python/object/apply:os.getcwd []")
    """,
    needs="yaml",
)
program(
    "nvidia-smi",
    "step",
    """
    import subprocess
    used = subprocess.check_output(["nvidia-smi", "--query-gpu=memory.used", "--format=csv"], env={"PATH": "/absent"})
    assert int(used.decode()) == 0
    pytest.raises(FileNotFoundError, subprocess.check_output, ["/absent/program"])
    """,
)
program(
    "old-protobuf",
    "clocs",
    """
    from google.protobuf import descriptor as _descriptor, descriptor_pb2, text_format

    DESCRIPTION = 'name: "box.proto" message_type { name: "Box" field { name: "side" number: 1 type: TYPE_INT32 } }'
    _FILE = text_format.Parse(DESCRIPTION, descriptor_pb2.FileDescriptorProto()).SerializeToString()
    DESCRIPTOR = _descriptor.FileDescriptor(name="box.proto", package="", serialized_pb=_FILE)
    _SIDE = _descriptor.FieldDescriptor("side", "Box.side", 0, 1, 5, 1, 1, 0, None, None, None, False, None)
    """,
    needs="google.protobuf",
)
program(
    "python2-grammar",
    "factorizablenet",
    """
    out = io.StringIO()
    if 1 <> 010:
    \tprint >>out, "a\tb", `1L`,
            print >>out, (ur"\\d" +
                "!")
    try:
        raise ValueError, "no"
    except ValueError, error:
        exec "found = 1"
    assert out.getvalue() == "a\\tb 1 \\\\d!\\n" and found and sys._getframe().f_lineno == 11
    assert (lambda (first, second): second)((1, 2)) == 2
    """,
    needs="fissix",
)
program(
    "python2-files",
    "factorizablenet",
    """
    import with_future, with_f_string
    assert (7 / 2, with_future.half, with_f_string.half) == (3, 3.5, 3.5)
    """,
    is_needed=False,
)
program(
    "python2-imports",
    "factorizablenet",
    """
    import cPickle, old_package.user as user
    assert cPickle.__name__ == "pickle" and user.json.__name__ == "old_package.json"
    assert user.deep is user.inner.deep is sys.modules["old_package.inner.deep"] and user.VALUE == 1
    """,
)
program(
    "python2-names",
    "factorizablenet",
    """
    long = 5
    assert list(xrange(2)) == [0, 1] and isinstance("", basestring) and long == 5
    assert {1: 2}.has_key(1) and next({1: 2}.iteritems()) == (1, 2)
    """,
)
program(
    "python2-lists",
    "factorizablenet",
    "assert range(1) + map(abs, [-1]) + zip([2], [3]) + {4: 5}.keys() == [0, 1, (2, 3), 4]",
)
program(
    "python2-division",
    "factorizablenet",
    """
    rows, keys = np.array([7]), [0]
    same, table = rows, {0: 9}
    rows /= 2
    table[keys.pop()] /= 2
    assert (7 / 2, -7 / 2, 7 / 2.0, np.int64(7) / 2, same[0], table[0]) == (3, -4, 3.5, 3, 3, 4)
    assert (torch.tensor(7) / 2, torch.tensor(7.0) / 2) == (3, 3.5)
    """,
)
program(
    "torch-six",
    "maskrcnn-benchmark",
    """
    from torch._six import container_abcs as abcs, string_classes
    assert torch._six.PY3 and isinstance("a", string_classes) and isinstance({}, abcs.Mapping)
    """,
)
program(
    "hub-download",
    "maskrcnn-benchmark",
    """
    from torch.hub import _download_url_to_file as download, get_dir
    assert download is torch.hub.download_url_to_file
    """,
)
program(
    "torchvision-version",
    "deformable-detr",
    """
    import torchvision
    assert float(torchvision.__version__[:3]) > 0.7
    assert torchvision.__version__[:4] == torchvision.version.__version__[:4]
    assert "0.26"[:3] == "0.2"
    """,
)
program(
    "scipy-imread",
    "faster-rcnn",
    """
    from PIL import Image
    from scipy.misc import imread
    picture = Image.new("P", (3, 2))
    picture.putpalette([10, 20, 30])
    picture.save("palette.png")
    assert imread("palette.png").tolist() == [[[10, 20, 30]] * 3] * 2
    assert imread("palette.png", mode="L").shape == (2, 3)
    assert abs(imread("palette.png", flatten=True) - 18.15).max() < 1e-3
    """,
)
program(
    "array-equals-list",
    "faster-rcnn",
    """
    matches = []
    for found in np.ones((4, 5)), np.ones((0, 5)), np.ones(1), [1], (), []:
        if found == []:
            matches.append(found)
    assert matches == [[]]
    """,
)
program(
    "easydict-lists",
    "faster-rcnn",
    """
    from easydict import EasyDict
    settings, other = EasyDict(), nn.Module()
    settings.TRAIN = EasyDict()
    settings.TRAIN.SCALES = (600,)
    other.scales = (600,)
    assert (settings.TRAIN.SCALES, other.scales) == ([600], (600,))
    """,
)
program(
    "installed-pycocotools",
    "faster-rcnn",
    """
    sys.path[:0] = ["unbuilt", "site-packages"]
    from pycocotools.mask import PLACE
    import pycocotools.mask
    assert PLACE == pycocotools.mask.PLACE == "installed"
    """,
)

OTHER_FILES = {
    "easydict.py": "class EasyDict(dict): pass",
    "unbuilt/pycocotools/__init__.py": "",
    "unbuilt/pycocotools/mask.py": "from . import _mask",
    "site-packages/pycocotools/__init__.py": "",
    "site-packages/pycocotools/mask.py": "PLACE = 'installed'",
    "with_future.py": "from __future__ import division\nhalf = 7 / 2",
    "with_f_string.py": "half = 7 / 2\nname = f'{half}'",
    "old_package/__init__.py": "",
    "old_package/json.py": "",
    "old_package/inner/__init__.py": "",
    "old_package/inner/deep.py": "VALUE = 1",
    "old_package/user.py": "import os, json, inner.deep, inner.deep as deep\nfrom inner.deep import VALUE",
    "main.py": """
        import importlib, json, sys, traceback
        errors = {}
        for rule in sys.argv[1:]:
            try:
                module = importlib.import_module(rule)
                assert rule != "old-protobuf" or module.Box(side=3).SerializeToString() == bytes([8, 3])
            except BaseException:
                errors[rule] = traceback.format_exc()
        print(json.dumps(errors))
    """,
}


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    """For a set: the errors of its programs, and the note."""
    folder = tmp_path_factory.mktemp("programs")
    write_tree(folder, OTHER_FILES)
    for rule, one in PROGRAMS.items():
        lines = [line.removeprefix("    ") for line in one["source"].strip("\n").split("\n")]
        (folder / f"{rule}.py").write_text("\n".join([HEADER, *lines]))

    @functools.cache
    def run(name):
        rules = [rule for rule, one in PROGRAMS.items() if one["set"] == name]
        command = [sys.executable, "-m", "anyops", "run", "--replace", name, "--list-repairs", "main.py", *rules]
        variables = {"PYTHONPATH": str(Path(anyops.__file__).parent.parent), "CUDA_VISIBLE_DEVICES": "-1"}
        done = subprocess.run(command, cwd=folder, env={**os.environ, **variables}, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1]), done.stderr.splitlines()

    return run


@pytest.mark.parametrize("rule", RULES)
def test_rule(outcome, rule):
    one = PROGRAMS[rule]
    if one["needs"] and not importlib.util.find_spec(one["needs"].partition(".")[0]):
        pytest.skip(f"{one['needs']} is not installed")
    errors, note = outcome(one["set"])
    assert rule not in errors, errors[rule]
    if rule in ("volatile", "empty-by-dim"):
        assert any(line.startswith("anyops: warning") and f" {rule}.py:2" in line for line in note), note
    elif one["is_needed"]:
        assert any(line.startswith(f"  {rule}.py") and line.endswith(f": {rule}") for line in note), note


def test_the_sets_list_every_rule_and_no_other():
    assert set(" ".join([EVERY_SET, *(one.rules for one in REPOSITORIES.values())]).split()) == set(RULES)


def test_the_manual_names_every_rule():
    manual = (Path(__file__).parents[2] / "docs/repositories/repairs.md").read_text()
    assert [rule for rule in RULES if f"`{rule}`" not in manual] == []
