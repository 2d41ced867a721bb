"""Tests of faults that are still open. Delete a row with its fix."""

import re

import pytest

OPEN_FAULTS = {
    r"test_vectorized_jacobians_and_hessians": "the operator has no rule for autograd's own vmap",
    r"test_flat_rows_whose.*sqeuclidean": "the dot form is up to 1.6e-5 off on flat rows",
    r"does_not_hide_a_nan\[euclidean-native": "a compiled norm drops a NaN whose weight is zero",
    r"test_a_whole_quotient_is_whole\[native": "compiled kernels multiply by a rounded reciprocal",
    r"(ties_go_to_the_lower_index|every_length_of_a_selection)\[\d+-reference"
    r"|around_the_tile_edges\[(smallest|largest|collect)-reference": "the reference's norm breaks ties",
}


def pytest_collection_modifyitems(items):
    for item in items:
        for pattern, reason in OPEN_FAULTS.items():
            if re.search(pattern, item.name):
                item.add_marker(pytest.mark.xfail(reason=reason, strict=False))
