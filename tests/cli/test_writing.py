import csv
import os
import signal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from matplotlib.image import imread
from numpy.testing import assert_allclose

from torchpairwise.cli import heat_map, job, main

FORMULAS = ["=1+1", "@SUM(A1)", "-2+3", " =A1"]
IDS = ["007", "1e5", "-5", "NA", 'a,"b"\nc', "$x^$", *FORMULAS]
# Each sample's nearest is the one before, and the first's is the second.
POSITIONS = np.arange(len(IDS)) ** 2.0
NEAREST = [IDS[1], *IDS[:-1]]


@pytest.fixture(autouse=True)
def data(command, monkeypatch):
    monkeypatch.setattr(job, "BAND_BYTES", 3 * 8)
    with open("data.csv", "w", newline="") as file:
        csv.writer(file).writerows([("id", "position"), *zip(IDS, POSITIONS, strict=True)])


def csv_columns(path, **dialect):
    with open(path, newline="") as file:
        return {name: cells for name, *cells in zip(*csv.reader(file, **dialect), strict=True)}


def test_ids_come_out_as_the_text_they_were(command):
    command("knn data.csv -o out.parquet")
    assert pq.read_table("out.parquet").to_pydict() == {
        "sample": IDS,
        "rank": [1] * len(IDS),
        "neighbor": NEAREST,
        "distance": [1, *np.diff(POSITIONS)],
    }
    command("knn data.csv -o out.npz")
    assert np.load("out.npz")["reference_ids"][np.load("out.npz")["indices"][:, 0]].tolist() == NEAREST
    command("knn data.csv --raw-ids -o out.tsv")
    assert csv_columns("out.tsv", delimiter="\t")["neighbor"] == NEAREST


def test_a_spreadsheet_finds_no_formula(capsys):
    assert main(["matrix", "data.csv", "-o", "out.csv"]) == 0
    assert "--raw-ids" in capsys.readouterr().err
    columns, inert = csv_columns("out.csv"), ["'" * (name in FORMULAS) + name for name in IDS]
    assert columns.pop("sample") == list(columns) == inert
    assert_allclose(np.array(list(columns.values()), float), abs(POSITIONS[:, None] - POSITIONS))


def test_integer_ids_stay_exact(command):
    pq.write_table(pa.table({"id": [2**62 + 1, 2**62 + 2], "x": [0.0, 1.0]}), "data.parquet")
    command("pairs data.parquet -r 1 -o out.parquet")
    expected = [{"sample": 2**62 + 1, "neighbor": 2**62 + 2, "distance": 1}]
    assert pq.read_table("out.parquet").to_pylist() == expected


def test_the_terminal_gets_a_table(command):
    assert command("pairs data.csv -r 7").splitlines()[:3] == [
        "sample  neighbor  distance",
        "007     1e5       1",
        "007     -5        4",
    ]
    assert len(command("knn data.csv -k 2").splitlines()) == 1 + 2 * len(IDS)
    assert command("pairs data.csv -r 0") == "sample  neighbor  distance\n"


def test_heat_map(command, monkeypatch):
    command("matrix data.csv -o out.png")
    picture = imread("out.png")[..., :3]
    height, width, _ = picture.shape
    on_diagonal, far_corner = picture[height // 20, width // 7], picture[height // 20, width * 5 // 6]
    assert on_diagonal.sum() + 1 < far_corner.sum()

    monkeypatch.setattr(heat_map, "MOST_CELLS", 3)
    matrix = np.random.default_rng(0).random((6, 12))
    means = heat_map.averaged([matrix[:1], matrix[1:5], matrix[5:]], 6, 12)
    assert_allclose(means, matrix.reshape(3, 2, 3, 4).mean((1, 3)))


def out_of_space():
    raise OSError(28, "No space left on device")


@pytest.mark.parametrize("name", ["out.npy", "out.npz", "out.parquet", "out.csv", "out.png"])
@pytest.mark.parametrize(
    ("accident", "status"),
    [
        (lambda: signal.raise_signal(signal.SIGTERM), 130),
        (lambda: signal.default_int_handler(signal.SIGINT, None), 130),
        (out_of_space, 1),
    ],
)
def test_a_stopped_run_leaves_the_old_file_and_nothing_else(monkeypatch, name, accident, status):
    blocks = job.Job.blocks

    def failing(self, rows):
        if rows.start > 3:
            accident()
        return blocks(self, rows)

    Path(name).write_text("old")
    monkeypatch.setattr(job.Job, "blocks", failing)
    assert main(["matrix", "data.csv", "-o", name]) == status
    assert Path(name).read_text() == "old"
    assert sorted(os.listdir()) == ["data.csv", name]


def test_replacing_keeps_a_link_and_the_permissions(command):
    Path("private.npy").touch(0o600)
    Path("link.npy").symlink_to("private.npy")
    command("matrix data.csv -o link.npy")
    assert np.load("private.npy").shape == (len(IDS),) * 2
    assert Path("private.npy").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("knn data.csv -o data.csv", "is an input"),
        ("knn data.csv -o out.png", "must end in one of .npy, .npz, .parquet, .csv, .tsv\n"),
        ("knn data.csv -o absent/out.csv", "there is no folder absent"),
        ("matrix many.npy -o out.npy", "the result needs 59,604.6 GiB"),
        ("matrix data.csv many.npy", "at most 16,384 columns"),
    ],
)
def test_an_impossible_output_is_refused(command, line, message):
    np.save("many.npy", np.zeros((4_000_000, 1), np.uint8))
    assert message in command(line, fails=True)
    assert sorted(os.listdir()) == ["data.csv", "many.npy"]
