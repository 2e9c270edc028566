"""`leafcast-fleet tidy`."""

from argparse import ArgumentParser, Namespace

from deploy.cli import options
from deploy.enrolment import roster
from deploy.updating import fleet
from deploy.updating.link import Link
from deploy.updating.rollout import tidy


def add_arguments(parser: ArgumentParser) -> None:
    options.add_folder(parser)
    options.add_broker(parser)


def run(args: Namespace) -> None:
    revoked = roster.load(args.dir).revoked
    with Link(options.login(args, roster.TECHNICIAN)) as link:
        link.watch(*fleet.STATE_TOPICS, *fleet.UPDATE_TOPICS)
        print(f"Messages cleared from the broker: {tidy(link, revoked)}.")
