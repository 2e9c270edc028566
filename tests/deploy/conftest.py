import pytest

from tests.support.basics import json_lines
from tests.support.bundles import bundle
from tests.support.fleet import Fleet


@pytest.fixture
def fleet(tmp_path):
    with Fleet(tmp_path, "a", "b", "c") as fleet:
        yield fleet


@pytest.fixture
def ask(fleet, capsys):
    """Run a command with --json; its rows by station."""

    def ask(*words, status=0):
        capsys.readouterr()
        fleet.command(*words, "--json", status=status)
        return {row["station"]: row for row in json_lines(capsys.readouterr().out)}

    return ask


@pytest.fixture
def leaf(tmp_path):
    def write(version, **options):
        (path := tmp_path / f"{version}.leaf").write_bytes(bundle(version, **options))
        return path

    return write
