"""Every public name has an example in its docstring, and every example holds."""

import doctest
import inspect
import sys
import warnings

import numpy as np
import pytest

import anyops.torch
from programs import python


def public():
    found = {"anyops": anyops, "anyops.torch": anyops.torch}
    for name in anyops.__all__:
        found[name] = value = getattr(anyops, name)
        members = vars(value).items() if inspect.isclass(value) else ()
        found.update({f"{name}.{key}": of for key, of in members if key[0] != "_" and inspect.isfunction(of)})
    return found


def examples(name):
    imported = {"anyops": anyops, "np": np}
    return doctest.DocTestParser().get_doctest(public()[name].__doc__ or "", imported, name, None, None)


def test_every_public_name_has_an_example():
    assert [name for name in public() if not any(example.want for example in examples(name).examples)] == []
    assert anyops.torch.__all__ == anyops.__all__
    assert all(getattr(anyops.torch, name) is getattr(anyops, name) for name in anyops.__all__)


@pytest.mark.parametrize("place", ["shaders", "references"])
def test_the_examples_hold(place, tmp_path):
    # In a process of their own, as `replace` cannot be undone.
    output = python(tmp_path, __file__, place)
    assert output.split() == list(public()), output


if __name__ == "__main__":
    if sys.argv[1] == "references":
        anyops._places.ENGINES[None] = None
    warnings.simplefilter("error", RuntimeWarning)
    for name in public():
        if not doctest.DocTestRunner(verbose=False).run(examples(name)).failed:
            print(name)
