"""Writes a file all or nothing."""

import os
import shutil
from contextlib import suppress
from pathlib import Path


def write_atomically(filename: str | os.PathLike[str], content: bytes) -> None:
    """Missing folders are made. A link keeps pointing at the file, and the file keeps its permissions."""
    given = Path(filename)
    if given.exists() and not given.is_file():  # a pipe or a device must not be replaced, and a folder says so itself
        given.write_bytes(content)
        return
    target = Path(os.path.realpath(given))
    draft = target.with_name(f".dataflow-{os.urandom(8).hex()}.tmp")
    try:
        if not target.parent.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:  # the draft's name would mean nothing to the user
        raise OSError(error.errno, error.strerror, os.fspath(filename)) from None
    finally:
        with suppress(OSError):
            draft.unlink()
