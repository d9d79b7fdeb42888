"""What `python -m anyops run` promises of its repairs as a whole, and how it recognises a checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import anyops
from programs import write_tree

RUN = ("-m", "anyops", "run")


def python(folder, *arguments, status=0):
    """Runs the interpreter where PyTorch finds no CUDA, and gives both of its outputs."""
    paths = [Path(anyops.__file__).parent.parent, folder / "site-packages"]
    variables = {"PYTHONPATH": os.pathsep.join(map(str, paths)), "CUDA_VISIBLE_DEVICES": "-1"}
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, env={**os.environ, **variables}, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout, done.stderr


def test_a_healthy_program_is_unchanged(tmp_path):
    program = """
        import inspect, io, torch
        from torch import nn

        class Net(nn.Module):
            def forward(self, x):
                return x.to(x.device).cpu() + torch.ones(2, device="cpu").type(torch.float32)

        @torch.cuda.amp.autocast(enabled=False)
        def exact(x):
            with torch.autocast("cuda"):
                return x.to(torch.float64)

        device = torch.device("cuda" if torch.cuda.is_available() or torch.cuda.device_count() else "cpu")
        x, file = torch.ones(2, device=device), io.BytesIO()
        if hasattr(torch.amp, "GradScaler"):
            print(torch.amp.GradScaler(device="cuda").is_enabled())
        print(x.cpu() is x, x.to("cpu") is x, x.device == torch.device("cuda"), 7 / 2, dict(device="cuda"))
        with torch.autocast("cuda"), torch.cuda.device(-1):
            print(nn.Linear(2, 2)(x).dtype, isinstance(x, (int, torch.cuda.FloatTensor)))
        torch.save(x, file), file.seek(0)
        print(torch.load(file), "weights_only" in inspect.signature(torch.load).parameters)
        print(torch.jit.script(Net())(x), torch.fx.symbolic_trace(Net())(x))
        if hasattr(torch, "compile"):
            print(*(torch.compile(one, backend="eager", fullgraph=True)(x) for one in (Net(), exact)))
    """
    write_tree(tmp_path, {"main.py": program})
    output, note = python(tmp_path, *RUN, "--replace", "spconv", "main.py")
    assert output == python(tmp_path, "main.py")[0] and "anyops:" not in note


@pytest.mark.parametrize("flags", [(), ("-E",)])
def test_a_rewritten_script_starts_and_fails_as_python_has_it(tmp_path, flags):
    program = """
        "Its text."
        import sys
        print(sorted(globals()), __doc__, __file__, __name__, __package__, __spec__, sys.argv, sys.path[0])
        def fail():
            return float(
                "x")
        fail()
    """
    write_tree(tmp_path, {"tools/main.py": program})
    command = (*flags, "tools/main.py", "--device", "--l")
    plain = python(tmp_path, *command, status=1)
    output, error = python(tmp_path, *RUN, "--replace", "step", sys.executable, *command, status=1)
    frames = [[line for line in text.splitlines() if "main.py" in line] for text in (error, plain[1])]
    assert output == plain[0] and frames[0] == frames[1] and len(frames[0]) == 2


def test_repairs_reach_every_process_but_no_library_and_no_file(tmp_path):
    files = {
        "site-packages/library.py": "import numpy\ndef old(): return numpy.int",
        "plain.py": "",
        "child.py": "import numpy as np\nnp.float",
        "main.py": """\
            import multiprocessing, subprocess, sys
            import numpy as np, library, plain, pytest

            def work():
                return np.int(2)

            if __name__ == "__main__":
                for method in multiprocessing.get_all_start_methods():
                    with multiprocessing.get_context(method).Pool(1) as pool:
                        assert pool.apply(work) == 2
                subprocess.run([sys.executable, "child.py"], check=True)
                pytest.raises(AttributeError, library.old)
        """,
    }
    write_tree(tmp_path, files)
    note = python(tmp_path, *RUN, "--replace", "step", "--list-repairs", "main.py")[1]
    assert note == "anyops: repaired in memory:\n  child.py:2: numpy-aliases\n  main.py:5: numpy-aliases\n"
    assert sorted(os.listdir(tmp_path)) == ["child.py", "main.py", "plain.py", "site-packages"]
    assert python(tmp_path, *RUN, "--replace", "step", "-m", "child")[1].count("\n") == 1
    for options in ("--replace", "step", "--no-repairs"), ("--replace", "spconv"):
        assert "has no attribute 'float'" in python(tmp_path, *RUN, *options, "child.py", status=1)[1]
    alone = "import anyops; anyops.replace('step'); import child"
    assert "has no attribute 'float'" in python(tmp_path, "-c", alone, status=1)[1]


def test_cuda_goes_to_the_device_that_is_named(tmp_path):
    program = """
        import torch
        x = torch.ones(1)
        made = x.cuda(), torch.ones(1, device="cuda"), torch.cuda.IntTensor([1]), x.type(torch.cuda.LongTensor)
        print({one.device.type for one in (*made, torch.nn.Linear(1, 1).to(0).bias)})
    """
    write_tree(tmp_path, {"main.py": program})
    assert python(tmp_path, *RUN, "--replace", "raft", "--device", "meta", "main.py")[0] == "{'meta'}\n"


def test_a_ported_checkout_keeps_true_division(tmp_path):
    write_tree(tmp_path, {"train_FN.py": "print(7 / 2)"})
    assert python(tmp_path, *RUN, "--replace", "factorizablenet", "train_FN.py")[0] == "3.5\n"


@pytest.mark.parametrize(
    "file, text, chosen",
    [
        ("external/maskrcnn_benchmark/roi_layers/nms.py", "", "step"),
        ("second/pytorch/train.py", "import spconv", "clocs"),
        ("lib/rel_model.py", "", "neural-motifs"),
        ("train_FN.py", "", "factorizablenet"),
        ("droid_slam/droid.py", "", "droid-slam"),
        ("core/raft.py", "", "raft"),
        ("models/ops/functions/ms_deform_attn_func.py", "", "deformable-detr"),
        ("mask2former/modeling/pixel_decoder/ops/setup.py", "", "deformable-detr"),
        ("groundingdino/models/GroundingDINO/ms_deform_attn.py", "", "groundingdino"),
        ("src/lib/DCNv2/dcn_v2.py", "_backend.dcn_v2_forward(input)", "dcnv2"),
        ("maskrcnn_benchmark/layers/nms.py", "", "maskrcnn-benchmark"),
        ("lib/model/roi_layers/nms.py", "", "faster-rcnn"),
        ("net/head.py", "from mmcv.ops import nms", "mmcv"),
        ("net/layers.py", "import spconv.pytorch\nfrom torchvision.ops import nms", "torchvision,spconv"),
    ],
)
def test_a_checkout_is_recognised(tmp_path, file, text, chosen):
    write_tree(
        tmp_path, {file: text, ".git/HEAD": "", "tools/main.py": "import os; print(os.getenv('ANYOPS_REPLACE'))"}
    )
    output, note = python(tmp_path / "tools", *RUN, "main.py")
    assert output == f"{chosen}\n" and note == f"anyops: chose --replace {chosen} from the files in {tmp_path}\n"


def test_an_unknown_checkout_has_its_extensions_listed(tmp_path):
    setup = "CUDAExtension('alt_cuda_corr', ['a.cu'])\nCUDAExtension(\n name='ops.warp', sources=[])"
    write_tree(tmp_path, {"main.py": "", "setup.py": setup, "a.cu": "", "boxes/area.pyx": ""})
    message = python(tmp_path, *RUN, "main.py", status=2)[1]
    listed = "alt_cuda_corr: covered by --replace raft\n  ops.warp: not covered\n  boxes.area: not covered\n"
    assert "no set fits" in message and listed in message


def test_a_missing_package_comes_with_the_whole_pip_line(tmp_path):
    write_tree(tmp_path, {"main.py": "import sys\nsys.modules['cv2'] = None\nimport cv2"})
    message = python(tmp_path, *RUN, "--replace", "step", "main.py", status=1)[1]
    assert "missing packages: opencv-python." in message and "pip install torch torchvision opencv-python\n" in message


def test_python_2_without_its_parser_names_the_package(tmp_path):
    write_tree(tmp_path, {"main.py": "import sys\nsys.modules['fissix'] = None\nimport old", "old.py": "print 1"})
    assert "missing packages: fissix" in python(tmp_path, *RUN, "--replace", "factorizablenet", "main.py", status=1)[1]
