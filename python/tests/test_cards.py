"""Following a tensor to its card, on a pretended machine with several."""

from types import SimpleNamespace

import pytest
import torch

from anyops import _native, _places
from anyops._tensors import hosts

RADEON, ARC = "AMD Radeon RX 7900 XTX", "Intel(R) Arc(TM) A770 Graphics"
CARDS = [
    (f"{RADEON} (RADV NAVI31)", "vulkan", "0000:03:00.0"),
    (f"{RADEON} (RADV NAVI31)", "vulkan", "0000:c1:00.0"),
    (f"{ARC.lower()} (DG2)", "vulkan", "0000:41:00.0"),
    (f"{ARC.lower()} (DG2)", "vulkan", "0000:42:00.0"),
    (f"{RADEON} (radeonsi)", "gl", None),
]


@pytest.fixture
def card_of(monkeypatch):
    engines = SimpleNamespace(cards=lambda: CARDS, card=lambda number: number)
    monkeypatch.setattr(_places, "_native", SimpleNamespace(Engine=engines, are_drivers_inherited=lambda: False))
    monkeypatch.setattr(_places, "ENGINES", {None: 0})
    monkeypatch.setattr(torch.version, "hip", "6.2")
    for name in ("WGPU_BACKEND", "WGPU_ADAPTER_NAME", "ANYOPS_ADAPTER", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)

    def card_of(device, name, bus=None):
        place = {} if bus is None else dict(pci_domain_id=0, pci_bus_id=bus, pci_device_id=0)
        module = SimpleNamespace(get_device_properties=lambda _: SimpleNamespace(name=name, **place))
        with monkeypatch.context() as patch:
            patch.setattr(hosts, "HOSTS", {})
            patch.setattr(torch, torch.device(device).type, module, raising=False)
            return hosts.open_host(torch.device(device), False).engine

    return card_of


def test_a_tensor_is_followed_by_its_pci_address(card_of):
    assert [card_of("cuda:0", RADEON, 0xC1), card_of("cuda:1", RADEON, 0x03)] == [1, 0]


def test_or_else_by_its_name_and_its_place_among_the_visible_cards(card_of, monkeypatch):
    assert [card_of("cuda:0", RADEON), card_of("cuda:1", RADEON), card_of("xpu:0", ARC)] == [0, 1, 2]
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "1,0")
    monkeypatch.setenv("ZE_AFFINITY_MASK", "1")
    assert [card_of("cuda:0", RADEON), card_of("cuda:1", RADEON), card_of("xpu:0", ARC)] == [1, 0, 3]


def test_a_card_without_vulkan_is_named(card_of, caplog):
    assert card_of("cuda:0", "AMD Instinct MI300X", 0x99) == 0
    assert "AMD Instinct MI300X, which has no Vulkan" in caplog.text


def test_the_last_real_card_opens():
    number = len(_native.Engine.cards()) - 1
    assert _native.Engine.card(number).adapter == _native.Engine.adapters()[number][0]
