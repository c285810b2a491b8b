"""Earlier releases, to upgrade from and to measure beside."""

import io
import os
import subprocess
import tarfile
import tempfile
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COMMITS = {"0.1.0": "a6d68fc", "0.2.0": "ee07eb1"}


@contextmanager
def checkout(version):
    """The folder of its code, unpacked from git."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.run(["git", "archive", COMMITS[version]], cwd=ROOT, capture_output=True, check=True)
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(folder, filter="data")
        yield Path(folder)


def python_path(folder):
    return os.pathsep.join(str(folder / part) for part in ("models", "service", "client", "migrations"))
