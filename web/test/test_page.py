"""The example page, as a visitor uses it. Run it through .ci/browser."""

import re
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect
from safetensors.numpy import save_file

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / "target/browser"
STORED_CASES = sorted([*ROOT.glob("tests/cases/*.safetensors"), *ROOT.glob("../shared/cases/*/*.safetensors")])


def drop(page, paths):
    session = page.context.new_cdp_session(page)
    files = {"items": [], "files": [str(path.resolve()) for path in paths], "dragOperationsMask": 1}
    for step in ["dragEnter", "dragOver", "drop"]:
        session.send("Input.dispatchDragEvent", {"type": step, "x": 300, "y": 30, "data": files})


def replay(page, paths, reference=False, channels_last=False):
    """Drops case files, and returns the rows that they add to the table."""
    page.get_by_label("Check cases without answers").set_checked(reference)
    page.get_by_label("Channels last").set_checked(channels_last)
    rows = page.locator("#replays tr")
    before = rows.count()
    drop(page, paths)
    expect(rows).to_have_count(before + len(paths))
    return rows.evaluate_all("rows => rows.map(row => [...row.cells].map(cell => cell.textContent))")[before:]


def assert_matched(rows):
    failures = [" ".join(row) for row in rows if row[0] != "matched"]
    assert rows and not failures, "\n".join(failures)


def write_nms(path, keep, op="nms"):
    tensors = {"boxes": np.float32([[0, 0, 9, 9], [1, 0, 9, 9]]), "expected.keep": np.int32(keep)}
    save_file(tensors, path, {"format": "1", "op": op, "options": '{"iou_threshold": 0.5}'})
    return path


def kept_at(page, threshold):
    page.get_by_label("IoU threshold").fill(str(threshold))
    expect(page.locator("#summary")).to_contain_text(f"threshold of {threshold:.2f}")
    return int(re.match(r"Kept (\d+)", page.inner_text("#summary"))[1])


def test_the_slider_changes_what_is_kept_and_cropped(page):
    assert kept_at(page, 1) == 400
    assert 400 > kept_at(page, 0.6) > kept_at(page, 0) == 6, "one box for each shape"
    middle = "crop => crop.getContext('2d').getImageData(14, 14, 1, 1).data.slice(0, 3)"
    colours = page.locator("#crops canvas").evaluate_all(f"crops => crops.map({middle}).map(rgb => [...rgb])")
    assert len({tuple(colour) for colour in colours}) == 6 and all(max(colour) > 150 for colour in colours)
    kept_at(page, 0.3)
    assert_matched(replay(page, STORED_CASES[-3:]))
    page.screenshot(path=TOOLS / "page.png", full_page=True)


def test_wrong_and_damaged_cases_are_reported_as_text(page, tmp_path):
    (tmp_path / "<b>cut").write_bytes(write_nms(tmp_path / "whole", [0]).read_bytes()[:-4])
    paths = [write_nms(tmp_path / "wrong", [1]), tmp_path / "<b>cut", write_nms(tmp_path / "odd", [0], "<i>")]
    wrong, cut, odd = replay(page, paths)
    assert wrong[0] == "MISMATCH" and "keep" in wrong[3]
    assert cut[:3] == ["REFUSED", "-", "<b>cut"] and "cut off" in cut[3]
    assert odd[:2] == ["REFUSED", "<i>"]


@pytest.mark.parametrize("plain", [False, True])
def test_every_op_matches_its_reference(page, open_page, tmp_path, plain):
    page = open_page("?plain") if plain else page
    paths = sorted((TOOLS / "samples").glob("*.safetensors"))
    rows = replay(page, paths)
    assert_matched(rows)
    every_op = replay(page, [write_nms(tmp_path / "unknown", [0], "?")])[0][3].split("the ops are ")[1].split(", ")
    assert {row[1] for row in rows} == set(every_op)
    regions = [path for path in paths if "roi_" in path.name or "crop" in path.name]
    assert_matched(replay(page, regions, channels_last=True))


def test_a_case_without_answers_gets_them_from_the_reference(page, tmp_path):
    boxes = np.float32([[0, 0, 9, 9], [1, 0, 9, 9]])
    save_file({"a": boxes, "b": boxes}, tmp_path / "open", {"format": "1", "op": "box_iou"})
    assert [replay(page, [tmp_path / "open"], reference)[0][0] for reference in (False, True)] == ["ran", "matched"]


def test_stored_cases_match(page):
    assert_matched(replay(page, STORED_CASES))


def test_chromium_compiles_every_kernel(page):
    """Its compiler checks that barriers are in uniform control flow, which naga's does not."""
    has_f16 = page.evaluate("device.features.has('shader-f16')")
    shaders = {path.stem: path.read_text() for path in (TOOLS / "kernels/all").glob("*.wgsl")}
    # No browser has wgpu's cooperative matrices. Without the type, the variants with packed f16 are the ones in use.
    absent = ["enable wgpu_cooperative_matrix"] + ([] if has_f16 else ["enable f16"])
    shaders = {name: code for name, code in shaders.items() if not any(line in code for line in absent)}
    compile = """async code => {
        device.pushErrorScope("validation");
        const { messages } = await device.createShaderModule({ code }).getCompilationInfo();
        await device.popErrorScope();
        return messages.map(({ message, lineNum }) => `${message}: ${code.split("\\n")[lineNum - 1]?.trim()}`);
    }"""
    assert page.evaluate(
        compile,
        "@compute @workgroup_size(2) fn main(@builtin(local_invocation_index) i: u32) {"
        "if i == 0 { workgroupBarrier(); } }",
    )
    failures = [f"{name}: {message}" for name, code in shaders.items() for message in page.evaluate(compile, code)]
    print(f"{len(shaders)} shaders on {page.inner_text('#adapter')}, f16: {has_f16}")
    assert len(shaders) > 100 and not failures, "\n".join(failures)


def test_a_late_error_fails_one_call_and_a_lost_device_is_replaced(page, tmp_path):
    case = write_nms(tmp_path / "nms", [0])
    # One buffer comes out invalid, as when memory runs out. The browser says so only later.
    page.evaluate("""() => {
        device.createBuffer = (wanted) => {
            delete device.createBuffer;
            return device.createBuffer({ ...wanted, size: 2 ** 50 });
        };
    }""")
    # No buffer in the pool has its size.
    large = tmp_path / "large"
    save_file({"boxes": np.zeros((700_000, 4), np.float32)}, large, {"format": "1", "op": "boxes_from_centres"})
    rows = replay(page, [large, large, case])
    assert [row[0] for row in rows] == ["REFUSED", "ran", "matched"], str(rows)

    page.evaluate("async () => { window.first = device; device.destroy(); await device.lost; }")
    assert_matched(replay(page, [case]))
    assert page.evaluate("device !== first") and kept_at(page, 0) == 6
