import torchpairwise as tp
from torchpairwise.api.names import resolve
from torchpairwise.cli import main


def listed(capsys, *arguments):
    assert main(["list", *arguments]) == 0
    return [line.split() for line in capsys.readouterr().out.splitlines()[1:]]


def test_each_listed_name_selects_its_own_metric(capsys):
    names = [resolve(row[0]).name for row in listed(capsys)]
    assert names == [info.name for info in tp.list_comparisons()]


def test_filters_by_role(capsys):
    rows = listed(capsys, "--role", "kernel", "--family", "vector")
    assert {row[2] for row in rows} == {"kernel"}
    assert ["laplacian", "vector", "kernel", "gamma"] in rows
