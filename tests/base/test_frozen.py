"""`@frozen` is held against the dataclass that it stands for."""

from dataclasses import dataclass, field, replace

import pytest

from evalgate.base.frozen import frozen


def classes(decorator):
    @decorator
    class File:
        name: str
        content: str = field(default="", repr=False)

    @decorator
    class Image(File):
        pass

    return File, Image


def behaviour(decorator):
    file, image = classes(decorator)
    values = [file("a", "1"), file("a", "1"), file("a", "2"), replace(file("b", "1"), name="a"), image("a", "1"), None]
    return {
        "equal": [[one == other for other in values] for one in values],
        "distinct": len(set(values)),
        "shown": [repr(value).rpartition(".")[2] for value in values],
    }


@pytest.mark.parametrize("options", [{}, {"slots": True}])
def test_values_compare_hash_and_print_as_a_frozen_dataclasses_do(options):
    assert behaviour(frozen(**options)) == behaviour(dataclass(frozen=True, **options))
