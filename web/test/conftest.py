"""Serves target/page on loopback, and opens it in headless Chromium."""

import functools
import http.server
import os
import shutil
import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

PAGE = Path(__file__).parents[2] / "target/page"
FLAGS = [
    "--enable-unsafe-webgpu",
    "--use-webgpu-adapter=swiftshader",
    # Workgroup memory is then zeroed by a loop. SwiftShader's own way makes it compile ten times as slowly.
    "--disable-dawn-features=use_vulkan_zero_initialize_workgroup_memory_extension",
    "--disable-gpu-watchdog",
    "--disable-quic",
]


@pytest.fixture(scope="session")
def address():
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=PAGE)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which(os.getenv("CHROMIUM", "chromium")), args=FLAGS)


@pytest.fixture(scope="session")
def complaints():
    return []


@pytest.fixture(autouse=True)
def no_complaints(complaints):
    """Fails a test in which a script throws, or WebGPU logs an error that nobody caught."""
    complaints.clear()
    yield
    assert not complaints


@pytest.fixture(scope="session")
def open_page(browser, address, complaints):
    """Opens the page in a new tab, and waits until it has drawn its picture."""

    def open_page(query=""):
        tab = browser.new_page(viewport={"width": 1100, "height": 1000})
        tab.on("pageerror", lambda error: complaints.append(str(error)))
        tab.on("console", lambda line: line.type in ("error", "warning") and complaints.append(line.text))
        # The page does not show its device, and some tests break it.
        tab.add_init_script("""
            const request = GPUAdapter.prototype.requestDevice;
            GPUAdapter.prototype.requestDevice = async function (wanted) {
                return (window.device = await request.call(this, wanted));
            };""")
        tab.goto(address + query)
        expect(tab.locator("#summary:not(:empty), #problem:not([hidden])")).to_be_visible()
        assert tab.inner_text("#problem") == "" and not complaints
        return tab

    expect.set_options(timeout=600_000)
    return open_page


@pytest.fixture(scope="session")
def page(open_page):
    """One tab for most tests, as compiling shaders is most of their time."""
    return open_page()
