"""The example store of docs/writing-a-store.md, which has the default of each optional method."""

import functools

from tests.programs import ROOT
from tests.test_docs import examples_of


@functools.cache
def example_store_class():
    examples = examples_of(ROOT / "docs" / "writing-a-store.md")
    [example] = (each for each in examples if "class JsonStore" in each.code)
    namespace = {"__name__": __name__}
    exec(compile(example.code, example.place, "exec"), namespace)
    return namespace["JsonStore"]
