"""What most tests need: the commands, a config, made-up weather and a way to wait."""

import json
import os
import shutil
import subprocess
import sys
import time
from datetime import timedelta
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DATA = Path(os.environ.get("LEAFCAST_DATA", ROOT.parent / "shared" / "data"))
BIN = Path(sys.executable).parent

needs_data = pytest.mark.skipif(not DATA.is_dir(), reason=f"the reference data is not at {DATA}")


def program(name):
    """The path of an outside program, or a skip that names it."""
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    return path or pytest.skip(f"{name} is not installed")


def run(*words, command="leafcast", status=0, **options):
    """Run a command as a user would, and hold it to an exit status."""
    result = subprocess.run([BIN / command, *map(str, words)], capture_output=True, text=True, timeout=300, **options)
    assert result.returncode == status, result.stderr or result.stdout
    return result


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def wait_for(condition, seconds=30):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.05)
    return value


def write_config(folder, extra="", models=("rubber-mildew",), settings="", **station):
    """A station with one block, `north`, of 12 ha. `extra` is more TOML."""
    station = {"id": "hill-1", "latitude": 19.5, "longitude": 109.5, "timezone": "Asia/Shanghai"} | station
    if "[page]" not in extra:
        extra += '\n[page]\nhost = "127.0.0.1"\nport = 0\n'
    path = folder / "leafcast.toml"
    path.write_text(
        "[station]\n"
        + "".join(f"{key} = {json.dumps(value)}\n" for key, value in station.items())
        + f'[[block]]\nid = "north"\narea_ha = 12\nmodels = {json.dumps(list(models))}\n'
        + f"[block.settings]\n{settings}\n{extra}\n",
        encoding="utf-8",
    )
    return path


def mild_weather(moment):
    """Made-up weather that suits rubber mildew: about 22 °C and 85%, moving enough to pass the checks."""
    swing = abs(moment.hour + moment.minute / 60 - 12) / 6 - 1
    return {"temperature": round(22 - 4 * swing, 2), "humidity": round(85 + 10 * swing, 2), "rain": 0}


def write_weather(path, start, end, weather=mild_weather, minutes=60):
    """A clean CSV of `weather(time)` for each interval from `start` to `end`. `None` leaves a row out."""
    step = timedelta(minutes=minutes)
    times = (start + step * count for count in range(1, int((end - start) / step) + 1))
    rows = [(moment, row) for moment in times if (row := weather(moment))]
    lines = [",".join(["time", *rows[0][1]])]
    for moment, row in rows:
        lines.append(",".join([moment.isoformat(), *("" if value is None else str(value) for value in row.values())]))
    path.write_text("\n".join(lines) + "\n")
    return path
