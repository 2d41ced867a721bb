import math
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

IDS = ["007", "1e5", "Zoë"]
VALUES = np.array([[1.5, 60.25], [-1.75, 72.5], [2, 1055]])
HEADER, BODY = "id,height,weight\n", "007,1.5,60.25\n1e5,-1.75,72.5\nZoë,2,1055\n"
CLEAN = HEADER + BODY
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def saved(content, name="data.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def assert_clean_result(command, line, *more, ids=IDS):
    command(f"matrix -o out.npz {line}", *more)
    result = np.load("out.npz")
    assert_allclose(result["distances"], cdist(VALUES, VALUES))
    assert result.get("ids", np.array([])).tolist() == ids


SAME = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "no final newline": CLEAN.strip(),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n"),
    "rows of spaces and delimiters": ",,\n" + CLEAN.replace("\n", "\n  \n,,\n,\n"),
    "delimiter at the end": CLEAN.replace("\n", ",\n"),
    "spaces": CLEAN.replace(",", ", "),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "capitals": HEADER.upper() + BODY,
    "index of pandas": ",height,weight\n" + BODY,
    "indices of pandas, saved twice": "".join(
        f"{index},{line}\n" for index, line in zip(["Unnamed: 0.1", 0, 1, 2], CLEAN.splitlines(), strict=True)
    ),
    "another kind of id": "Sample ID,height,weight\n" + BODY,
}
# A file, what the message must say without the options, and the options.
NEED_OPTIONS = {
    "semicolons": (CLEAN.replace(",", ";"), "--delimiter ';'", "--delimiter ;"),
    "tabs": (CLEAN.replace(",", "\t"), "--delimiter tab", "--delimiter tab"),
    "decimal commas": (EUROPEAN, "--delimiter ';', and for decimal commas", "--delimiter ; --decimal ,"),
    "title": ("Survey\n\n" + CLEAN, "title stands above the table, pass --skip-rows 2", "--skip-rows 2"),
    "title from a spreadsheet": ("Survey,,\n,,\n" + CLEAN, "pass --skip-rows 2", "--skip-rows 2"),
    "no header": (BODY, "row 1 holds the number 007, so it may be a sample", "--no-header --id 1"),
    "numbers as names": ("id,0,1\n" + BODY, "--no-header or --header", "--header"),
    "Windows-1252": (CLEAN.encode("cp1252"), "--encoding", "--encoding cp1252"),
    "UTF-16": (CLEAN.encode("utf-16"), "--encoding", "--encoding utf-16"),
    "names": ("Name,height,weight\n" + BODY, "row 4, column 'Name': 'Zoë' is not a number", "--id name"),
    "a column of text": (CLEAN.replace("\n", ",note\n"), "--columns", "--columns weight,HEIGHT"),
}


@pytest.mark.parametrize("name", SAME)
def test_variants_give_the_clean_result(command, name):
    assert_clean_result(command, saved(SAME[name]))


@pytest.mark.parametrize("name", NEED_OPTIONS)
def test_other_variants_name_their_cause_and_its_remedy(command, name):
    content, message, options = NEED_OPTIONS[name]
    assert message in command(f"matrix {saved(content)}", fails=True)
    assert_clean_result(command, f"data.csv {options}")


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CLEAN + "\n\nx,1,oops\n", "", "row 7, column 'weight': 'oops' is not a number"),
        (CLEAN + "\nx,,2\n", "", "row 6, column 'height': the value is missing"),
        (CLEAN + "x,NaN,2\n", "", "row 5, column 'height': the value is missing"),
        (CLEAN + "x,1,inf\n", "", "row 5, column 'weight': the value is infinite"),
        (CLEAN + "\nx,1\n", "", "row 6 has 2 fields but row 1 has 3"),
        (EUROPEAN, "--delimiter ;", "row 2, column 'height': '1,5' is not a number; if ',' is the decimal"),
        (EUROPEAN + "x;1.234;1\n", "--delimiter ; --decimal ,", "row 5, column 'height': '1.234' is not"),
        (CLEAN, "--id name", "has no column called 'name'; its columns are 'id', 'height', 'weight'"),
        (CLEAN + "Total,1.75,1187.75\n", "", "row 5 holds the totals of the rows above"),
        (CLEAN, "--metric hellinger", "row 3: "),
        ('a,id\n1,x\n2,"y\n3,z\n', "", "the row after row 2 opens a quote that it does not close"),
        ('id,a\n"x,1\ny,2\n"z,3\nw,4\n', "", "the row after row 1 opens a quote"),
        ("1.0  2.0\n10.0 2.0\n", "--delimiter space", "row 2 has 2 fields but row 1 has 3; each space"),
        (HEADER, "", "has no rows of samples"),
        ("", "", "is empty"),
    ],
)
def test_a_bad_file_gets_one_line_with_file_row_and_cause(command, content, options, message):
    assert f"data.csv: {message}" in command(f"knn {saved(content)} {options}", fails=True)


def test_quoted_line_breaks_and_truth_values(command):
    command("matrix -o out.npz", saved('id,a,b\n"x\n""y""",True,false\nz,FALSE,3\n'))
    result = np.load("out.npz")
    assert result["ids"].tolist() == ['x\n"y"', "z"] and result["distances"][0, 1] == pytest.approx(10**0.5)


def test_missing_values_suit_nan_euclidean(command):
    command(f"matrix {saved(CLEAN + 'x,,61.25')} --metric nan_euclidean -o out.npy")
    assert np.load("out.npy")[0, 3] == pytest.approx(math.sqrt(2))
    refusal = command(f"matrix {saved(CLEAN + 'x,,inf')} --metric nan_euclidean", fails=True)
    assert "column 'weight': the value is infinite" in refusal


def test_two_files_are_matched_by_column_name(command):
    swapped = "".join(",".join(line.split(",")[::-1]) + "\n" for line in (HEADER.upper() + BODY).splitlines())
    assert_clean_result(command, f"{saved(CLEAN)} {saved(swapped, 'other.CSV')}")
    saved(CLEAN.replace("weight", "age"), "other.csv")
    assert "other.csv: has no column called 'weight'" in command("knn data.csv other.csv", fails=True)
    saved("age,height,weight\n1,2,3\n", "other.csv")
    assert "features that the other file lacks, 'age'" in command("knn data.csv other.csv", fails=True)


@pytest.mark.parametrize(
    "features",
    [
        {"height": VALUES[:, 0], "weight": VALUES[:, 1]},
        {"embedding": VALUES.tolist()},
        {"embedding": pa.FixedSizeListArray.from_arrays(VALUES.ravel(), 2)},
    ],
)
def test_parquet(command, features):
    pq.write_table(pa.table({**features, "id": IDS}), "data.parquet", row_group_size=2)
    assert_clean_result(command, "data.parquet")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([[1.0, 2], [3.0]], "row 2, column 'v': has 1 values but row 1 has 2"),
        ([[1.0, 2], [3.0, None]], "row 2, column 'v': the value is missing"),
        ([1, None], "row 2, column 'v': the value is missing"),
        (["1", "2"], "column 'v' holds string, not numbers"),
    ],
)
def test_bad_parquet(command, cells, message):
    pq.write_table(pa.table({"v": cells}), "data.parquet")
    assert f"data.parquet: {message}" in command("knn data.parquet", fails=True)


@pytest.mark.parametrize(
    "index",
    [pd.Index([100, 2000, 3], name="patient"), pd.Index(IDS, name="name"), pd.RangeIndex(10, 16, 2)],
)
def test_the_index_of_a_data_frame_labels_its_samples(command, index):
    pd.DataFrame(VALUES, index, ["height", "weight"]).to_parquet("data.parquet")
    assert_clean_result(command, "data.parquet", ids=index.tolist())


def test_uuids_come_out_as_text(command):
    ids = [uuid.UUID(int=2**127 + i) for i in range(3)]
    column = pa.array([value.bytes for value in ids], pa.uuid())
    pq.write_table(pa.table({"id": column, "embedding": VALUES.tolist()}), "data.parquet")
    assert_clean_result(command, "data.parquet", ids=list(map(str, ids)))


def test_npz(command):
    np.savez_compressed("one.npz", VALUES)
    np.savez("two.npz", a=2 * VALUES, b=VALUES)
    assert_clean_result(command, "one.npz", ids=[])
    assert_clean_result(command, "two.npz --tensor b", ids=[])
    assert "'a', 'b'; choose one with --tensor" in command("knn two.npz", fails=True)


def test_the_file_of_an_option_is_an_input(command):
    np.save("w.npy", np.ones(2))
    assert "w.npy: is an input" in command(f"knn {saved(CLEAN)} --option w=w.npy -o w.npy", fails=True)
    for value in ("absent.npy", saved("", "empty.npy"), "[[1],2]"):
        assert f"--option w={value}: " in command(f"knn data.csv --option w={value}", fails=True)


def test_safetensors(command):
    safetensors.numpy.save_file({"a": VALUES}, "one.safetensors")
    safetensors.numpy.save_file({"a": 2 * VALUES, "b": VALUES}, "two.safetensors")
    assert_clean_result(command, "one.safetensors", ids=[])
    assert_clean_result(command, "two.safetensors --tensor b", ids=[])
    assert "'a', 'b'; choose one with --tensor" in command("knn two.safetensors", fails=True)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([[1, 2], [3, np.nan]]), "row 1, column 1 (counting from 0): the value is missing"),
        (np.array([[{}]]), "is not a complete .npy file of numbers"),
        (np.array([["1"]]), "must hold real numbers"),
        (np.ones(3), "must hold samples × features, got shape [3]"),
        (np.ones((2, 3, 4)), "euclidean cannot compare samples stacked as [2, 3, 4]"),
    ],
)
def test_bad_npy(command, array, message):
    np.save("data.npy", array)
    assert f"data.npy: {message}" in command("knn data.npy", fails=True)


@pytest.mark.parametrize("name", ["data.npy", "data.npz", "data.safetensors", "data.parquet", "data.xlsx"])
def test_absent_and_corrupt_files(command, name):
    assert f"{name}: " in command(f"knn {name}", fails=True)
    assert f"{name}: " in command(f"knn {saved(CLEAN, name)}", fails=True)
