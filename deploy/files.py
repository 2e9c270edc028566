"""Writing the technician's files: whole or not at all, and secrets for their owner alone."""

import os
import tempfile
from pathlib import Path


def write(path: Path, content: str | bytes, secret: bool = False) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:  # which starts as 0600
        file.write(content.encode() if isinstance(content, str) else content)
        file.flush()
        os.fsync(file.fileno())
    if not secret:
        os.chmod(file.name, 0o644)
    os.replace(file.name, path)
