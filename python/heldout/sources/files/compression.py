"""Files that may be compressed, as their suffix says."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in _OPENERS


def content_suffix(path: Path) -> str:
    """Such as ".csv" for draws.CSV.gz."""
    return (path.with_suffix("") if is_compressed(path) else path).suffix.lower()


@contextmanager
def naming_damage(path: Path, kind: str) -> Iterator[None]:
    """Names the file when a library cannot read it."""
    try:
        yield
    except FileNotFoundError:
        raise
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError) as error:
        raise ValueError(
            f"{path} could not be read as {kind}, and may be truncated: {error}"
        ) from error


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file, naming_damage(path, "text"):
        yield file


def read_bytes(path: Path) -> bytes:
    with open_bytes(path) as file:
        return file.read()
