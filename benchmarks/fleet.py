"""A 200 kB bundle to 1,000 simulated stations on one Mosquitto: `python -m benchmarks.fleet`.

Each station has its own TLS login, database, weather and link, and runs the real publisher and update code. Fifty
share a process, and run their checks in it, since two cores cannot stand in for a thousand Pis' children.
"""

import argparse
import copy
import io
import json
import multiprocessing
import random
import resource
import shutil
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, redirect_stdout
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tests.support.basics import run, write_weather
from tests.support.bundles import bundle
from tests.support.fleet import Fleet, Line, UpdateStation, running

BUNDLE_BYTES = 200_000
TARGET_S = 300
TARGET_TRAFFIC = 1.2
PER_PROCESS = 50


def host(fleet, cuts, pipe):
    """Runs stations until told to stop, then gives each one's version, traffic and breaks."""
    lines = {name: Line(fleet.port) for name in cuts}
    configs = {name: fleet.config(name, line.port) for name, line in lines.items()}
    with ExitStack() as stations:
        for config in configs.values():
            stations.enter_context(UpdateStation(config))
        pipe.send("online")
        pipe.recv()
        for name, line in lines.items():
            line.bytes, line.cuts = 0, cuts[name]
        pipe.send("counting")
        pipe.recv()
        pipe.send([(running(configs[name]), line.bytes, line.breaks) for name, line in lines.items()])


def measure(folder, count, drops, seed):
    names = [f"s{number:04}" for number in range(count)]
    chance = random.Random(seed)
    flaky = set(chance.sample(names, count // 10))
    cuts = {name: sorted(chance.randrange(BUNDLE_BYTES) for _ in range(drops * (name in flaky))) for name in names}
    (path := folder / "new.leaf").write_bytes(bundle("2", padding=2 * BUNDLE_BYTES - len(bundle(padding=BUNDLE_BYTES))))
    fleet = Fleet(folder, *names)
    end = datetime(2024, 3, 1, tzinfo=UTC)
    run("import", write_weather(folder / "w.csv", end - timedelta(30), end), "--config", fleet.config(names[0]))
    for name in names[1:]:
        shutil.copytree(folder / names[0], folder / name)

    pipes, processes = [], []
    for start in range(0, count, PER_PROCESS):
        ours, theirs = multiprocessing.Pipe()
        share = {name: cuts[name] for name in names[start : start + PER_PROCESS]}
        pipes.append(ours)
        processes.append(multiprocessing.get_context("spawn").Process(target=host, args=(fleet, share, theirs)))

    def tell(word):
        for pipe in pipes:
            pipe.send(word)
        return [pipe.recv() for pipe in pipes]

    with copy.copy(fleet), ExitStack() as stack:  # the hosts get the original, which holds no process
        for process in processes:
            process.start()
            stack.callback(process.terminate)
        for pipe in pipes:
            pipe.recv()
        tell("count")
        started = time.monotonic()
        fleet.command("rollout", path, "--json")
        seconds = time.monotonic() - started
        results = [result for share in tell("stop") for result in share]
        started = time.monotonic()
        listed = run("status", "--json", "--dir", fleet.dir, command="leafcast-fleet").stdout.splitlines()
        status_s = time.monotonic() - started
    ratios = [traffic / path.stat().st_size for _, traffic, _ in results]
    return {
        "stations": count,
        "bundle_bytes": path.stat().st_size,
        "installed": sum(version == "2" for version, _, _ in results),
        "links_dropped": sum(breaks for _, _, breaks in results),
        "seconds": round(seconds, 1),
        "traffic_median": round(statistics.median(ratios), 3),
        "traffic_worst": round(max(ratios), 3),
        "over_traffic_target": sum(ratio > TARGET_TRAFFIC for ratio in ratios),
        "status_seconds": round(status_s, 1),
        "status_installed": sum('"installed"' in line for line in listed),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stations", type=int, default=1000)
    parser.add_argument("--drops", type=int, default=1, help="times that each of a tenth of the links breaks")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65536), most_files))  # the broker inherits it
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
        figures = measure(Path(folder), args.stations, args.drops, args.seed)
    print(json.dumps(figures))
    met = (
        figures["installed"] == args.stations and figures["seconds"] <= TARGET_S and not figures["over_traffic_target"]
    )
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
