"""Files as bytes and as text, in chunks or whole."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from pathlib import Path

import webencodings

from whyldr.ingest.readers import sizes
from whyldr.ingest.readers.file_errors import FileError, FileSettingError

CHUNK_BYTES = 2**20


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def read_byte_chunks(path: Path) -> Iterator[bytes]:
    """A gzip bomb is refused after its first part."""
    try:
        with path.open("rb") as raw_file, gzip.open(raw_file) if is_compressed(path) else raw_file as file:
            while chunk := file.read(CHUNK_BYTES):
                if file is not raw_file:
                    sizes.check_bytes(path, file.tell(), raw_file.tell())
                yield chunk
    except (OSError, EOFError, ValueError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise FileError(path, None, f"cannot read {path}: {cause}.") from None


def read_bytes(path: Path) -> bytes:
    data = io.BytesIO()
    for chunk in read_byte_chunks(path):
        data.write(chunk)
        sizes.check_content(path, text_bytes=data.tell())
    return data.getvalue()


def read_text_chunks(path: Path, encoding: str = "utf-8") -> Iterator[str]:
    """None is empty. A byte-order mark overrides `encoding`, and text with a NUL is refused."""
    advice = 'Save it as UTF-8, or set `encoding`, such as "windows-1252" or "utf-16-le".'
    codec, line = webencodings.Encoding(encoding, codecs.lookup(encoding)), 1
    try:
        for text in webencodings.iter_decode(read_byte_chunks(path), codec, errors="strict")[0]:
            if (nul := text.find("\0")) >= 0:
                cause = f"there is a NUL, which is not text. {advice}"
                raise FileSettingError(path, line + text.count("\n", 0, nul), cause)
            line += text.count("\n")
            yield text
    except UnicodeDecodeError as error:
        line += len(error.object[: error.start + 1].splitlines()) - 1
        raise FileSettingError(path, line, f"this is not {error.encoding} text. {advice}") from None
