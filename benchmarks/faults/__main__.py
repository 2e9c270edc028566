"""`python -m benchmarks.faults RUN`. It exits with 1 if anything was lost, doubled or left unsaid."""

import argparse
import os
import shutil
import signal
import sys
import tempfile
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from benchmarks.faults.faults import FAULTS
from benchmarks.faults.limits import limits
from benchmarks.faults.runs import Run
from benchmarks.faults.season import backlog, year

OTHERS = {"backlog": backlog, "year": year, "limits": limits}
MIXTURES_A_STATION = 5
KILLS_A_STATION = 250


def alone(args, station):
    for name in args.fault or args.possible:
        with station(name) as run:
            run.suffer(*name.split("+"))


def mixed(args, station):
    for _ in range(0, args.count or 60, MIXTURES_A_STATION):
        with station("mixed") as run:
            for _ in range(MIXTURES_A_STATION):
                names = run.mixture(args.possible)
                print(" ", "+".join(names), file=sys.stderr)
                run.suffer(*names)


def kills(args, station):
    lost = []
    for left in range(args.count or 1000, 0, -KILLS_A_STATION):
        with station("kills") as run:
            lost += [run.kill_at_random() for _ in range(min(left, KILLS_A_STATION))]
    recording = [seconds for seconds in lost if seconds is not None]
    print(
        f"{len(lost)} kills, {len(recording)} after a new record. Of those, {sum(each > 1 for each in recording)} came "
        f"over one record (1 s) after the last stored one; the longest, {max(recording, default=0):.2f} s."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", choices=["alone", "mixed", "kills", *OTHERS])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, help="of mixtures (60) or kills (1000)")
    parser.add_argument("--fault", action="append", help=f"for `alone`; join several with +: {', '.join(FAULTS)}")
    args = parser.parse_args()
    if args.run in OTHERS:
        with tempfile.TemporaryDirectory(prefix="leafcast-faults-") as folder:
            findings = OTHERS[args.run](Path(folder))
        print(*findings or ["held"], sep="\n")
        return bool(findings)
    root = os.geteuid() == 0
    args.possible = [name for name, fault in FAULTS.items() if root or "root" not in fault.traits]
    if left_out := FAULTS.keys() - set(args.possible):
        print(f"Left out, since only root can mount a disk: {', '.join(sorted(left_out))}")
    totals, failed = Counter(), []

    @contextmanager
    def station(name):
        seed, folder = args.seed + totals["stations"], Path(tempfile.mkdtemp(prefix="leafcast-faults-"))
        with Run(folder, seed, own_disk=root and args.run != "kills") as run:
            yield run
        totals.update(run.figures, stations=1)
        print(f"{name}, seed {seed}: {f'FAILED, see {folder}' if run.findings else 'held'}", *run.findings, sep="\n  ")
        if run.findings:
            failed.append(name)
        else:
            shutil.rmtree(folder)

    {"alone": alone, "mixed": mixed, "kills": kills}[args.run](args, station)
    print(", ".join(f"{count} {name}" for name, count in totals.items()))
    return bool(failed)


signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that mounts and processes are cleaned up
sys.stdout.reconfigure(line_buffering=True)
sys.exit(main())
