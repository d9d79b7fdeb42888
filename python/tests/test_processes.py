import os
import subprocess
import sys
import textwrap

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


def run(tmp_path, program):
    script = tmp_path / "script.py"
    script.write_text(PRELUDE + textwrap.dedent(program))
    result = subprocess.run([sys.executable, "-W", "ignore", script], capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.splitlines()


def test_a_fork_after_use_advises_spawn_and_keeps_the_cpu(tmp_path):
    program = """
        pyramids = [anyops.CorrelationPyramid(np.ones((1, 1, 2, 2)), np.ones((1, 1, 2, 2)), 0, 1)]

        def child():
            for call in (keep, lambda: pyramids[0].lookup(np.zeros((1, 2, 2, 2)))):
                try:
                    call()
                except RuntimeError as error:
                    print("spawn" in str(error))
            pyramids.clear()
            print(keep(cpu=True), anyops.voxelize(np.zeros((3, 3)), [1] * 3, [0] * 3 + [1] * 3, 5, 5, cpu=True).counts)

        in_child(child)
        print(keep())
    """
    assert run(tmp_path, program) == ["True", "True", "[1] [3]", "[1]"]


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

    healthy, without = doctor(), doctor(WGPU_ADAPTER_NAME="no such adapter")
    assert (
        healthy.returncode == 0 and "match their references" in healthy.stdout and "tensors" in healthy.stdout.lower()
    )
    assert without.returncode == 1 and "Install" in without.stdout


def test_pytorch_is_imported_when_first_named(tmp_path):
    program = 'print("torch" in sys.modules, anyops.torch.nms is anyops.nms, hasattr(anyops, "jax"))'
    assert run(tmp_path, program) == ["False True False"]
