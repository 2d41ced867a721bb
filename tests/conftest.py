"""Tests of faults that are still open. Delete a row with its fix."""

import re

import pytest

OPEN_FAULTS = {
    r"every_length_of_a_selection\[30\d-reference|around_the_tile_edges\[(smallest|largest)-reference": (
        "the reference leaves an ineligible entry's value in an empty slot"
    ),
}


def pytest_collection_modifyitems(items):
    for item in items:
        for pattern, reason in OPEN_FAULTS.items():
            if re.search(pattern, item.name):
                item.add_marker(pytest.mark.xfail(reason=reason, strict=False))
