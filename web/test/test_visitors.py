"""What a visitor sees of the page: on a phone, while waiting, and when things go wrong."""

import json
import struct
import zlib

import numpy as np
import pytest
from playwright.sync_api import expect
from test_page import TOOLS, drop, kept_at, replay, write_nms

PHONE = {"width": 390, "height": 700}
LIMIT = 256 * 2**20


@pytest.fixture(scope="module")
def phone(open_page):
    tab = open_page()
    tab.set_viewport_size(PHONE)
    yield tab
    tab.close()


@pytest.fixture
def tab(browser, complaints):
    """A tab that has opened nothing. Its console may complain, but no script may throw."""
    tab = browser.new_page(viewport=PHONE)
    tab.on("pageerror", lambda error: complaints.append(str(error)))
    yield tab
    tab.close()


def write_model(path, size):
    """A sound safetensors file of `size` bytes, which takes no room on the disk."""
    length = size - 128
    header = json.dumps({"weight": {"dtype": "U8", "shape": [length], "data_offsets": [0, length]}})
    with path.open("wb") as file:
        file.write(struct.pack("<Q", 120) + header.ljust(120).encode())
        file.truncate(size)
    return path


def write_png(path, rgb):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = struct.pack(">IIBBBBB", rgb.shape[1], rgb.shape[0], 8, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in np.uint8(rgb)))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + header) + chunk(b"IDAT" + rows) + chunk(b"IEND"))
    return path


def show(page, path, rgb):
    drop(page, [write_png(path, rgb)])
    shows_it = "ratio => Math.abs(kept.width / kept.height / ratio - 1) < 0.02 && activity.hidden"
    page.wait_for_function(shows_it, arg=rgb.shape[1] / rgb.shape[0], timeout=600_000)


def kept_boxes(page):
    outlines = page.locator("#kept + svg .rim").get_attribute("d")
    return np.float64(outlines.translate(str.maketrans("MHVZ", "    ")).split()).reshape(-1, 5)[:, :4]


def test_the_adapter_is_named(phone):
    vendor, architecture = phone.evaluate("[device.adapterInfo.vendor, device.adapterInfo.architecture]")
    assert vendor and architecture and f"Running on {vendor} {architecture}" in phone.inner_text("#adapter")


def test_each_low_step_of_the_slider_keeps_more(page):
    counts = [kept_at(page, threshold) for threshold in (0, 0.05, 0.1, 0.15, 0.2, 0.25)]
    assert counts == sorted(set(counts))


def test_a_visitors_picture_is_used_or_refused(phone, tmp_path):
    (tmp_path / "broken.png").write_text("no picture")
    drop(phone, [write_png(tmp_path / "strip.png", np.zeros((2, 900, 3)))])
    expect(phone.locator("#summary")).to_contain_text("Kept 0 of 0")
    drop(phone, [tmp_path / "broken.png"])
    expect(phone.locator("#problem")).to_contain_text("cannot read broken.png")
    phone.get_by_label("Your own picture").set_input_files(write_png(tmp_path / "square.png", np.zeros((700, 700, 3))))
    expect(phone.locator("#summary")).to_contain_text("of 400")
    expect(phone.locator("#kept")).to_have_attribute("height", "512")


def test_files_that_cannot_be_taken_are_refused_by_row(phone, tmp_path):
    expect(phone.locator("#drop")).to_contain_text("up to 256 MiB")
    sizes = [2_200_000_000, 1_700_000_000, LIMIT + 1, LIMIT]
    (tmp_path / "folder.png").mkdir()
    paths = [write_model(tmp_path / f"model-{size}", size) for size in sizes] + [tmp_path / "folder.png"]
    *large, largest_taken, folder, good = rows = replay(phone, [*paths, write_nms(tmp_path / "good", [0])])
    assert [row[:3] for row in rows[:-1]] == [["REFUSED", "-", path.name] for path in paths]
    assert all("files of up to 256 MiB" in row[3] for row in large)
    assert "not a case file" in largest_taken[3] and "it is a folder" in folder[3] and good[0] == "matched"

    drop(phone, [write_model(tmp_path / "large.png", LIMIT + 1)])
    expect(phone.locator("#problem")).to_contain_text("large.png as a picture: it has 257 MiB")


def test_errors_are_in_view_and_stay_until_dismissed(phone, tmp_path):
    for name in ["first.png", "second.png"]:
        (tmp_path / name).write_text("no picture")
        drop(phone, [tmp_path / name])
    replay(phone, [write_nms(tmp_path / "wrong", [1]), write_nms(tmp_path / "good", [0])])
    for height in [0, 10**6]:
        phone.evaluate("height => scrollTo(0, height)", height)
        for text in ["cannot read first.png", "cannot read second.png", "1 MISMATCH"]:
            expect(phone.get_by_text(text)).to_be_in_viewport(ratio=0.99)
    phone.get_by_role("button", name="Dismiss").click()
    expect(phone.locator("#problem")).to_be_hidden()


def test_work_under_way_is_shown(phone, tmp_path):
    phone.evaluate("""() => {
        const gate = new Promise((open) => (window.openGate = open));
        File.prototype.arrayBuffer = function () {
            delete File.prototype.arrayBuffer;
            return gate.then(() => this.arrayBuffer());
        };
        scrollTo(0, 0);
    }""")
    drop(phone, [write_nms(tmp_path / name, [0]) for name in ["slow", "next", "last"]])
    expect(phone.locator("#activity")).to_have_text("Replaying slow… (2 waiting)")
    expect(phone.locator("#activity progress")).to_be_in_viewport()
    # By its turn it cannot be read.
    (tmp_path / "last").unlink()
    phone.evaluate("openGate()")
    expect(phone.locator("#activity")).to_be_hidden()
    expect(phone.locator("#replays tr").last).to_have_text("REFUSED-lastthe browser cannot read it")


def test_the_table_fits_a_phone(phone, tmp_path):
    replay(phone, [write_nms(tmp_path / ("long_name_" * 9), [1]), write_nms(tmp_path / "odd", [0], "long_op_" * 9)])
    edges = phone.locator("td, input").evaluate_all("all => all.map(one => one.getBoundingClientRect().right)")
    assert max(edges) <= PHONE["width"] and phone.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    phone.screenshot(path=TOOLS / "phone.png", full_page=True)


@pytest.mark.parametrize("colour, height", [((255, 225, 77), 600), ((255, 255, 255), 500), ((0, 0, 0), 400)])
def test_boxes_stand_out_from_any_ground_on_a_phone(phone, tmp_path, colour, height):
    rgb = np.full((height, 800, 3), colour)
    rgb[150:250, 350:450] = 128
    show(phone, tmp_path / "ground.png", rgb)
    kept_at(phone, 0)
    phone.locator("#kept").evaluate("canvas => canvas.scrollIntoView()")
    area = phone.locator("#kept").bounding_box()
    x1, y1, x2, _ = kept_boxes(phone)[0] * area["width"] / int(phone.get_attribute("#kept", "width"))
    across_an_edge = {"x": area["x"] + (x1 + x2) / 2, "y": area["y"] + y1 - 4, "width": 1, "height": 8}
    greens = """async png => {
        const pen = new OffscreenCanvas(1, 8).getContext("2d");
        pen.drawImage(await createImageBitmap(new Blob([Uint8Array.from(png)])), 0, 0);
        return [...pen.getImageData(0, 0, 1, 8).data].filter((_, index) => index % 4 === 1);
    }"""
    levels = np.int32(phone.evaluate(greens, list(phone.screenshot(clip=across_an_edge))))
    assert np.ptp(levels) > 100 and (abs(levels - colour[1]) > 100).sum() >= 2, levels


@pytest.mark.parametrize("is_upright", [False, True])
def test_a_panorama_gets_boxes_on_what_is_in_it(phone, tmp_path, is_upright):
    rgb, places = np.zeros((300, 4000, 3)), [500, 2000, 3500]
    for x in places:
        rgb[120:180, x - 30 : x + 30] = 255
    show(phone, tmp_path / "panorama.png", rgb.swapaxes(0, 1) if is_upright else rgb)
    kept_at(phone, 0)
    scale = 4000 / int(phone.get_attribute("#kept", "height" if is_upright else "width"))
    centres = kept_boxes(phone)[:, int(is_upright) :: 2].mean(1) * scale
    assert np.abs(np.sort(centres[:3]) - places).max() < 15, "the best three are the three squares"
    assert np.abs(centres[:, None] - places).min(1).max() < 90, "the poor fits are beside them"
    assert phone.locator("#kept").bounding_box()["height"] <= PHONE["height"]


def assert_stopped(tab, reason):
    expect(tab.locator("#problem")).to_contain_text(reason)
    expect(tab.locator("#problem")).to_be_in_viewport()
    expect(tab.locator("#adapter")).to_have_text("Not running")
    assert tab.is_hidden("#activity") and all(control.is_disabled() for control in tab.locator("input").all())


@pytest.mark.parametrize(
    "file, reason",
    [("main.js", "scripts could not"), ("anyops_web.js", "scripts could not"), ("*.wasm", "library could not")],
)
def test_a_failed_download_is_explained(tab, address, file, reason):
    tab.route(f"**/{file}", lambda route: route.abort())
    tab.goto(address)
    assert_stopped(tab, reason)


@pytest.mark.parametrize(
    "script, reason",
    [
        ("delete Navigator.prototype.gpu", "has no WebGPU"),
        ("GPU.prototype.requestAdapter = async () => null", "offers no adapter"),
        ("GPUAdapter.prototype.requestDevice = () => Promise.reject(new DOMException('worn out'))", "worn out"),
    ],
)
def test_a_browser_without_webgpu_is_told_so(tab, address, tmp_path, script, reason):
    tab.add_init_script(f"void ({script})")
    tab.goto(address)
    assert_stopped(tab, reason)
    said = tab.inner_text("footer")
    drop(tab, [write_nms(tmp_path / "good", [0])])
    assert tab.inner_text("footer") == said


@pytest.fixture
def downloading(tab, address):
    """A tab whose library does not arrive."""
    held = []
    tab.route("**/*.wasm", lambda route: held.append(route))
    with tab.expect_request("**/*.wasm"):
        tab.goto(address)
    yield tab
    for route in held:
        route.abort()


def test_controls_wait_for_the_download(downloading):
    expect(downloading.locator("#activity")).to_contain_text("Downloading")
    assert all(control.is_disabled() for control in downloading.locator("input").all())


def test_a_trap_in_the_library_ends_the_wait(downloading):
    downloading.evaluate("dispatchEvent(new ErrorEvent('error', { error: new WebAssembly.RuntimeError('trap') }))")
    assert_stopped(downloading, "The library has stopped")
