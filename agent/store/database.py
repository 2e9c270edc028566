"""Opening the database, and writing to it from several processes."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from agent.store.schema import FORMAT, MIGRATIONS
from firmware_bridge.errors import InputError

FILE_NAME = "leafcast.db"
PAGE_BYTES = 1024  # a commit writes whole pages, and ours are a few dozen bytes


class Database:
    """One connection, for one thread. Without a folder it is a scratch database in memory."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder
        if folder:
            folder.mkdir(mode=0o750, parents=True, exist_ok=True)
        self.connection = sqlite3.connect(folder / FILE_NAME if folder else ":memory:", isolation_level=None)
        try:
            self._prepare()
        except BaseException:
            self.connection.close()
            raise

    def _prepare(self) -> None:
        if self._version() > FORMAT:
            raise InputError(f"the database in {self.folder} is from a newer Leafcast; upgrade to open it")
        self.execute("PRAGMA synchronous = FULL")
        if self._version() == FORMAT:
            return
        with self._lock():
            self.execute(f"PRAGMA page_size = {PAGE_BYTES}")
            self.execute("PRAGMA journal_mode = WAL")
        with self.write():
            for statements in MIGRATIONS[self._version() :]:
                for statement in statements:
                    self.execute(statement)
            self.execute(f"PRAGMA user_version = {FORMAT}")

    def _version(self) -> int:
        return int(self.execute("PRAGMA user_version").fetchone()[0])

    @contextmanager
    def _lock(self) -> Iterator[None]:
        """Before SQLite 3.51.3, a write that races another connection's checkpoint can corrupt the file."""
        if self.folder is None:
            yield
            return
        import fcntl  # not on Windows, where training uses scratch databases alone

        with (self.folder / "write.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    @contextmanager
    def write(self) -> Iterator[None]:
        """One synced commit, all or nothing. Inside another `write` it joins that one."""
        if self.connection.in_transaction:
            yield
            return
        with self._lock():
            self.execute("BEGIN IMMEDIATE")
            with self.connection:
                yield

    def execute(self, statement: str, parameters: Any = ()) -> sqlite3.Cursor:
        return self.connection.execute(statement, parameters)

    def close(self) -> None:
        self.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
