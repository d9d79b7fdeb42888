import os
import signal
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import anyops

PRELUDE = """
import multiprocessing, os, sys, threading
import numpy as np
import anyops

def keep(cpu=False):
    return anyops.nms([[0, 0, 10, 10], [1, 0, 11, 10]], [0.8, 0.9], 0.5, cpu=cpu).tolist()

def in_child(function, method="fork"):
    child = multiprocessing.get_context(method).Process(target=function)
    child.start()
    child.join()
    assert child.exitcode == 0
"""


def started(tmp_path, program, **variables):
    script = tmp_path / "script.py"
    script.write_text(PRELUDE + textwrap.dedent(program))
    command, pipe = [sys.executable, "-W", "ignore", script], subprocess.PIPE
    return subprocess.Popen(command, env={**os.environ, **variables}, stdout=pipe, stderr=pipe, text=True)


def run(tmp_path, program, says="", **variables):
    """Gives the lines of its output. It must say nothing else but `says`, once."""
    process = started(tmp_path, program, **variables)
    output, errors = process.communicate(timeout=300)
    assert process.returncode == 0, errors
    assert len(errors.splitlines()) == bool(says) and says in errors, errors
    return output.splitlines()


UNNAMED = dict.fromkeys(["ANYOPS_SHADERS", "WGPU_BACKEND", "WGPU_ADAPTER_NAME"], "")
WHERE = """
    import logging
    logging.getLogger("anyops").setLevel(logging.DEBUG)
    places = []
    logging.getLogger("anyops").addFilter(lambda note: note.levelno > logging.DEBUG or places.append(note.args[1]))
    print(keep(), keep(), *set(places))
"""


def test_without_a_gpu_the_references_run_unless_an_adapter_is_named(tmp_path):
    name, is_software, _ = anyops._native.Engine.adapters()[0]
    assert run(tmp_path, WHERE, **{**UNNAMED, "WGPU_ADAPTER_NAME": name.partition(" (")[0]}) != ["[1] [1] the CPU"]
    assert run(tmp_path, WHERE, **{**UNNAMED, "ANYOPS_SHADERS": "1"}) != ["[1] [1] the CPU"]
    if is_software:
        assert run(tmp_path, WHERE, says="found no GPU", **UNNAMED) == ["[1] [1] the CPU"]


@pytest.mark.skipif(sys.platform != "linux", reason="it hides Linux's drivers")
def test_without_any_adapter_every_kind_of_call_works(tmp_path):
    program = """
        maps = np.arange(8, dtype=np.float32).reshape(2, 1, 2, 2)
        pyramid = anyops.CorrelationPyramid(maps, maps, 0, 1)
        maps[:] = 0
        for edited in (pyramid, pyramid.append(pyramid).select([3]), pyramid.pair([0], [1]), pyramid.select([])):
            print(edited.lookup(np.zeros((len(edited), 2, 2, 2)))[:, 0, 1, 1].tolist())
        layer = anyops.ConvLayer(np.full((1, 1, 1), 3, np.float32), "regular")
        print(anyops.sparse_conv_chain(np.ones((1, 1), np.float32), anyops.Sites([[0, 1]], 1, [4]), [layer] * 2)[0])
    """
    hidden = {
        **UNNAMED,
        "CUDA_VISIBLE_DEVICES": "",
        "VK_DRIVER_FILES": "none",
        "VK_ICD_FILENAMES": "none",
        "__EGL_VENDOR_LIBRARY_FILENAMES": "none",
    }
    assert run(tmp_path, program, says="no adapter", **hidden) == ["[0.0, 28.0]", "[28.0]", "[12.0]", "[]", "[[9.]]"]


def test_a_fork_after_use_runs_the_references_and_says_so(tmp_path):
    program = """
        pyramids = [anyops.CorrelationPyramid(np.ones((1, 1, 2, 2)), np.ones((1, 1, 2, 2)), 0, 1)]
        sites, ones = anyops.Sites([[0, 1]], 1, [4]), np.ones((1, 1, 1))
        anyops.sparse_conv(ones[0], sites, ones, kind="submanifold")

        def child():
            print(keep(), keep(), anyops.sparse_conv(ones[0], sites, 2 * ones, kind="submanifold")[0])
            try:
                pyramids[0].lookup(np.zeros((1, 2, 2, 2)))
            except RuntimeError as error:
                print("spawn" in str(error))
            pyramids.clear()
            anyops.empty_cache()

        in_child(child)
        print(keep())
    """
    assert run(tmp_path, program, says="was forked") == ["[1] [1] [[2.]]", "True", "[1]"]


@pytest.mark.skipif(sys.platform != "linux", reason="it limits Linux's address space")
def test_a_lack_of_memory_is_an_error_that_every_handler_catches(tmp_path):
    program = """
        import resource, torch
        boxes = np.tile(np.float32([0, 0, 1, 1]), (40_000, 1))
        anyops.box_iou(torch.ones(1, 4), torch.ones(1, 4), cpu=True)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (2 << 30),) * 2)
        for given in (boxes, torch.from_numpy(boxes)):
            try:
                anyops.box_iou(given, given, cpu=True)
            except MemoryError as error:
                print(isinstance(error, torch.cuda.OutOfMemoryError), isinstance(error, RuntimeError))
        print(keep(cpu=True))
    """
    assert run(tmp_path, program) == ["False False", "True True", "[1]"]


@pytest.mark.parametrize("cpu", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_a_call_past_a_limit_is_refused_before_anything_is_copied(dtype, cpu):
    # Copying any of these would take more memory than a machine has.
    def vast(*shape):
        return np.broadcast_to(dtype(1), shape)

    maps, sites = np.broadcast_to(1.0, (1, 1, 2**20, 2**20)), anyops.Sites([[0, 0]], 1, [4])
    for call in (
        lambda: anyops.nms(vast(2**40, 4), vast(2**40), 0.5, cpu=cpu),
        lambda: anyops.box_iou(vast(2**40, 4), vast(1, 4), cpu=cpu),
        lambda: anyops.voxelize(vast(2**40, 3), [1] * 3, [0, 0, 0, 1, 1, 1], 1, 1, cpu=cpu),
        lambda: anyops.roi_align(maps, vast(1, 5), 1, cpu=cpu),
        lambda: anyops.correlation(maps, maps, vast(1, 2, 2**20, 2**20), 1, 1, cpu=cpu),
        lambda: anyops.sparse_conv([[1.0]], sites, np.broadcast_to(1.0, (2**40, 1, 1)), kind="regular", cpu=cpu),
    ):
        with pytest.raises(ValueError, match="past the limit"):
            call()


@pytest.mark.skipif(sys.platform != "linux", reason="it lists its threads")
@pytest.mark.parametrize("cpu", [False, True])
def test_ctrl_c_is_seen_before_a_call_ends(cpu, tmp_path):
    program = f"""
        import contextlib, pathlib, signal

        def interrupt_a_working_call(*_):
            for name in os.listdir("/proc/self/task"):
                # Threads come and go meanwhile.
                with contextlib.suppress(OSError):
                    if pathlib.Path("/proc/self/task", name, "comm").read_text() == "anyops\\n":
                        raise KeyboardInterrupt
            signal.setitimer(signal.ITIMER_REAL, 0.02)

        corners = np.random.default_rng(0).uniform(0, 1e4, (100_000, 2)).astype(np.float32)
        boxes = np.hstack([corners, corners + 9])
        keep()
        signal.signal(signal.SIGALRM, interrupt_a_working_call)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.02)
            anyops.soft_nms(boxes, corners[:, 0], cpu={cpu})
        except KeyboardInterrupt:
            print("interrupted", keep(cpu=True), flush=True)
            raise
    """
    process = started(tmp_path, program)
    output, errors = process.communicate(timeout=300)
    assert (output, process.returncode) == ("interrupted [1]\n", -signal.SIGINT), errors


def test_ctrl_c_in_a_first_call_is_no_panic(tmp_path):
    program = """
        def interrupt_numpy_version_check(frame, *_):
            if frame.f_code.co_filename.endswith("_version.py"):
                raise KeyboardInterrupt

        sys.setprofile(interrupt_numpy_version_check)
        print(keep(cpu=True))
    """
    assert run(tmp_path, program) == ["[1]"]


def test_the_interpreter_exits_while_a_daemon_thread_compiles(tmp_path):
    program = """
        import itertools, time

        def compile_for_ever():
            anyops.box_iou(np.ones((1, 4), "f"), np.ones((1, 4), "f"))
            has_started.set()
            for width in itertools.count(1):
                anyops.nms_rotated(np.ones((9, 5), "f"), None, 0.5)
                weight = np.ones((8 * width, 3, width), "f")
                anyops.sparse_conv(weight[:1, 0], anyops.Sites([[0, 1]], 1, [4]), weight, kind="regular")

        has_started = threading.Event()
        threading.Thread(target=compile_for_ever, daemon=True).start()
        has_started.wait()
        time.sleep(float(os.environ["DELAY"]))
    """
    for delay in ("0.02", "0.05", "0.1", "0.15", "0.2", "0.3"):
        assert run(tmp_path, program, DELAY=delay, MESA_SHADER_CACHE_DISABLE="true") == []


def test_a_fork_before_use_and_a_spawn_after_it_work(tmp_path):
    program = """
        def child():
            print(keep(), flush=True)

        if __name__ == "__main__":
            keep(cpu=True)
            in_child(child)
            child()
            in_child(child, "spawn")
    """
    assert run(tmp_path, program) == ["[1]"] * 3


def test_the_interpreter_exits_with_device_memory_in_use(tmp_path):
    program = """
        pyramid = anyops.CorrelationPyramid(np.ones((1, 1, 2, 2)), np.ones((1, 1, 2, 2)), 0, 1)
        threads = [threading.Thread(target=lambda: print(keep() * 0, end="")) for _ in range(4)]
        for thread in threads:
            thread.start()
    """
    assert run(tmp_path, program) == ["[]" * 4]


def test_doctor_passes_or_says_what_to_install():
    def doctor(**variables):
        command = [sys.executable, "-m", "anyops", "doctor"]
        return subprocess.run(command, env={**os.environ, **variables}, capture_output=True, text=True, timeout=120)

    healthy, without = doctor(), doctor(WGPU_ADAPTER_NAME="no such", WGPU_BACKEND="", CUDA_VISIBLE_DEVICES="")
    assert (
        healthy.returncode == 0 and "match their references" in healthy.stdout and "tensors" in healthy.stdout.lower()
    )
    assert without.returncode == 1 and "Install" in without.stdout


def test_pytorch_is_imported_when_first_named(tmp_path):
    program = 'print("torch" in sys.modules, anyops.torch.nms is anyops.nms, hasattr(anyops, "jax"))'
    assert run(tmp_path, program) == ["False True False"]
