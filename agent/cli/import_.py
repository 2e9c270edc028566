"""`leafcast import`: a weather file, or a scouting or spray sheet."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from agent.cli.options import add_config, add_json, print_json
from agent.config import load_config
from agent.files.options import add_file_options, file_options
from agent.files.weather import load_weather
from agent.store.bell import ring
from agent.store.database import Database


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file", type=Path, metavar="FILE", help="CSV or other text, also gzipped; xlsx or xls; weewx.sdb"
    )
    parser.add_argument("--dry-run", action="store_true", help="report what the file holds, and store nothing")
    add_config(parser)
    add_json(parser)
    add_file_options(parser)


def run(args: Namespace) -> None:
    config = load_config(args.config)
    station = config.station
    with Database(station.data_dir) as database:
        report = load_weather(
            args.file, database, station.zone, file_options(args), station=station.id, dry_run=args.dry_run
        )
    if not args.dry_run and (report.added or report.filled):
        ring(station.data_dir)
    if args.json:
        print_json(report)
    else:
        print(report.text())
