"""What is written by hand agrees with the catalog, and what was released is still there."""

import inspect
import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch

import anyops.torch
from anyops import _native
from anyops._catalog import OPS
from anyops._dispatch import apply
from anyops._doctor import first_sample

ROOT = Path(__file__).parents[2]
LISTED = [name for name, op in OPS.items() if op.is_listed]
RELEASED = json.loads((ROOT / "tests/released/bc4568d/python.json").read_text())
# These come with a `Sites`, or with the choice of function.
IMPLIED = {"batch_size", "spatial_shape", "duplicates", "inverse"}


@pytest.mark.parametrize("name", LISTED)
def test_a_function_has_the_options_and_defaults_of_its_op(name):
    parameters = inspect.signature(getattr(anyops, name)).parameters
    for option in OPS[name].options.values():
        if option.listing != "unlisted" and option.name not in IMPLIED:
            default = option.default if option.is_optional else inspect.Parameter.empty
            given = parameters[option.name].default
            # A list's default is that of each entry.
            assert all(entry == default for entry in (given if type(given) is tuple else [given])), option.name


@pytest.mark.parametrize("name", [name for name, op in OPS.items() if _native.samples(op.native)])
def test_the_docs_have_the_names_and_defaults_of_an_op(name):
    op, pages = OPS[name], [path.read_text() for path in (ROOT / "docs").glob("*.md")]
    tables = [table for page in pages for table in re.findall(r"\| op \| inputs \| options.*?(?=\n#|\Z)", page, re.S)]
    ((row, table),) = [
        (row, table)
        for table in tables
        for row in table.splitlines()
        if f"`{name}`" in row.split(" | ")[0] and row[0] == "|"
    ]
    _, _, inputs, options, outputs, _ = row.split("|")
    options = re.sub(r"\*(\w+)\*", lambda group: re.search(rf"- \*{group[1]}\* is (.*)", table)[1], options)

    def names(cell):
        return set(re.findall(r"`(\w+)", cell))

    stored_as_tensors = names(inputs) & set(op.options)
    assert names(inputs) - stored_as_tensors - {"grad_output"} == {entry.name for entry in op.arrays}
    assert {output.name for output in op.outputs if output.kind != "memo"} <= names(outputs)
    words = {word for option in op.options.values() for word in option.words}
    assert (names(options) - words) | stored_as_tensors == set(op.options)
    for option in (option for option in op.options.values() if option.default is not None):
        default = f"{option.default:g}" if option.kind == "float" else str(option.default).lower()
        assert re.search(rf"`{option.name}` \(`?{default}(?![\d.])", options), option.name


@pytest.mark.parametrize("name", LISTED)
def test_tensors_get_the_references_answers(name, shaders):
    inputs, options = first_sample(OPS[name])
    wanted = apply(name, inputs, options, cpu=True)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    for key, given in inputs.items():
        if given is not None:
            arrays = [torch.tensor(array, device=device) for array in (given if isinstance(given, list) else [given])]
            inputs[key] = arrays if isinstance(given, list) else arrays[0]
    for key, got in apply(name, inputs, options, cpu=False).items():
        np.testing.assert_allclose(got.cpu().numpy(), wanted[key], rtol=1e-4, atol=1e-4)
    assert name in shaders


def test_released_signatures_have_only_gained_keywords_with_defaults():
    for name, released in RELEASED["signatures"].items():
        function = anyops
        for part in name.split("."):
            function = getattr(function, part)
        now = [[of.name, of.kind.name, repr(of.default)] for of in inspect.signature(function).parameters.values()]
        assert now[: len(released)] == released, name
        assert all("empty" not in default for _, _, default in now[len(released) :]), name


@pytest.mark.skipif(not hasattr(torch.library, "custom_op"), reason="custom ops came with PyTorch 2.4")
def test_released_schemas_have_only_gained_last_arguments_with_defaults():
    for name, released in RELEASED["schemas"].items():
        schema = str(getattr(torch.ops.anyops, name).default._schema)
        assert re.sub(r", [^,]+=[^,)]+", "", schema) == released
