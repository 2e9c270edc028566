"""`leafcast-fleet installer`."""

from argparse import ArgumentParser, Namespace
from importlib.resources import files as packaged
from pathlib import Path

from deploy import files


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="such as a USB stick")


def run(args: Namespace) -> None:
    files.write(args.folder / "install.sh", (packaged("deploy") / "station" / "install.sh").read_bytes())
    print(f"Put the wheels in {args.folder / 'wheels'}, and on the station run `sudo sh install.sh` in that folder.")
