"""Files in and out: compression, text encoding, atomic writes, and errors that name the file."""

import bz2
import gzip
import io
import lzma
import os
import re
import secrets
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TextIO, TypeAlias

from cliquebp._support import memory
from cliquebp.errors import CliqueBPError, ModelError

AnyPath: TypeAlias = str | os.PathLike[str]

NOT_UTF8 = "this is not UTF-8 text; save the file as UTF-8"

# The memory that a parser may take for each byte of its input.
_PARSING_COST = 40
_CHUNK = 2**22
# Each takes an open file and a mode. Without a name and a time, equal contents give equal gzip files.
PACKERS: dict[str, Callable[[IO[bytes], Any], Any]] = {
    ".gz": lambda file, mode: gzip.GzipFile("", mode, fileobj=file, mtime=0),
    ".xz": lzma.LZMAFile,
    ".bz2": bz2.BZ2File,
}


def require_path(path: object, call: str) -> None:
    if not isinstance(path, str | os.PathLike):
        raise ModelError(f"expected the name of a file, not {type(path).__name__}; the call is {call}")


def extension(path: AnyPath) -> str:
    """The extension that names the format, in lower case: ``.bif`` for ``ALARM.BIF.gz``."""
    return without_packing(path).suffix.lower()


def without_packing(path: AnyPath) -> Path:
    """``alarm.bif`` for ``alarm.bif.gz``."""
    name = Path(path)
    return name.with_suffix("") if name.suffix.lower() in PACKERS else name


@contextmanager
def naming(path: AnyPath, kind: type[CliqueBPError] = ModelError) -> Iterator[None]:
    """Put the file's name before any error. Trouble with the file itself is raised as ``kind``."""
    try:
        yield
    except CliqueBPError as error:
        # A damaged file can make a name of any length, and messages quote names.
        message = re.sub(r"(\S{100})\S{20,}", r"\1...", str(error))
        raise (kind if isinstance(error, ModelError) else type(error))(f"{path}: {message}") from None
    except (gzip.BadGzipFile, zlib.error, lzma.LZMAError, EOFError) as error:
        packing = Path(path).suffix.lower()[1:].replace("gz", "gzip")
        raise kind(f"{path}: not a whole {packing} file ({error})") from None
    except OSError as error:
        raise kind(f"{path}: {error.strerror or error}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise kind(f"{path}: line {line}: {NOT_UTF8}") from None
    except UnicodeEncodeError as error:
        raise kind(f"{path}: {error.object[error.start : error.end]!r} cannot be written as UTF-8") from None


def read_bytes(path: AnyPath) -> bytes:
    """The contents of a file, unpacked if its name says so, unless they are too large to parse."""
    chunks: list[bytes] = []
    with open(path, "rb") as stored, _through_packer(path, stored, "rb") as file:
        while chunk := file.read(_CHUNK):
            memory.require(_PARSING_COST * _CHUNK * len(chunks), "reading the start of this file")
            chunks.append(chunk)
    return b"".join(chunks)


def read_text(path: AnyPath, errors: str = "surrogateescape") -> str:
    """As ``read_bytes``, as UTF-8 text with no byte-order mark and with ``\\n`` at the end of a line.

    Other bytes do no harm in a comment, so by default they stay, for ``scanning.require_utf8`` to find.
    """
    return io.TextIOWrapper(io.BytesIO(read_bytes(path)), "utf-8-sig", errors).read()


@contextmanager
def writing(path: AnyPath, kind: type[CliqueBPError] = CliqueBPError) -> Iterator[TextIO]:
    """A UTF-8 text stream whose contents replace the file only if the block ends without an error.

    Line ends are written as given, which suits the ``csv`` module. The name says whether to pack it.
    """
    target = Path(os.path.realpath(path))
    draft = target.parent / f".cliquebp-{secrets.token_hex(8)}.tmp"
    with naming(path, kind):
        if os.path.exists(path) and not (os.path.isfile(path) and os.access(path, os.W_OK)):
            raise kind("cannot write here: this is a folder, a device or a read-only file")
        with open(draft, "xb") as file:
            try:
                with file, io.TextIOWrapper(_through_packer(path, file, "wb"), "utf-8", newline="") as text:
                    yield text
                if target.exists():
                    shutil.copymode(target, draft)
                draft.replace(target)
            finally:
                draft.unlink(missing_ok=True)


def _through_packer(path: AnyPath, file: IO[bytes], mode: str) -> Any:
    packer = PACKERS.get(Path(path).suffix.lower())
    return packer(file, mode) if packer else file
