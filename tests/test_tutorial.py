"""The tutorial's commands, as written, against a real Mosquitto."""

import os
import re
import subprocess
import tomllib

from tests.support.basics import BIN, ROOT, program
from tests.support.broker import free_port

# Each block of commands, and the block of output that it promises, if one follows.
STEPS = re.findall(r"```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?", (ROOT / "docs/tutorial.md").read_text("utf-8"), re.S)
DIVIDER = "=== end of a step ==="


def test_the_install_step_names_an_extra_of_the_checkout():
    """It is the one step that is not run, as it would download the libraries again."""
    extra = re.search(r"^pip install '\.\[(\w+)\]'$", STEPS[0][0], re.M)[1]
    assert extra in tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]


def test_every_later_step_runs_as_written_and_prints_what_it_promises(tmp_path):
    program("mosquitto"), program("mosquitto_sub")
    script = f"echo {DIVIDER}\n".join(commands for commands, _ in STEPS[1:])
    # A step that fails must not leave the station and the broker running.
    script = f"trap 'kill $(jobs -p) 2> /dev/null || true' EXIT\n{script}"
    env = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}", "PORT": str(free_port()), "TMPDIR": str(tmp_path)}
    env = {name: value for name, value in env.items() if not name.startswith("LEAFCAST_")}
    result = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script], cwd=tmp_path, env=env, capture_output=True, text=True, timeout=900
    )
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-2000:]
    assert any(promised for _, promised in STEPS)
    for (commands, promised), printed in zip(STEPS[1:], result.stdout.split(DIVIDER), strict=True):
        assert promised.strip() in printed, commands
    (folder,) = (path.parent for path in tmp_path.glob("*/leafcast.toml"))
    assert "Traceback" not in (folder / "station.log").read_text()
    assert all((folder / name).stat().st_size for name in ("estate.html", "season.html", "estate.leaf.minisig"))
