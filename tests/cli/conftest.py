import pytest

from torchpairwise.cli import main


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder. Gives its output, or with `fails` its one line of error."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more, fails=False):
        status, printed = main([*line.split(), *more]), capsys.readouterr()
        assert status == fails, printed.err
        if fails:
            assert printed.err.count("\n") == 1 and not printed.out
        return printed.err if fails else printed.out

    return run
