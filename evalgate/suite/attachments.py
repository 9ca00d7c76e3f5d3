"""The one place where a path, or a part of a row's message, becomes an attachment and is checked."""

import base64
import hashlib
import mimetypes
import os
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import field, replace
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from evalgate.base import limits
from evalgate.base.attachments import Attachment
from evalgate.base.errors import Problem
from evalgate.base.frozen import frozen
from evalgate.base.git import git_folder
from evalgate.base.json_values import as_text, is_blank
from evalgate.base.lists import list_in
from evalgate.base.records import FileInfo
from evalgate.base.text import clip
from evalgate.config.columns import WHOLE_ROW, Columns
from evalgate.config.files import why_unreadable
from evalgate.config.templates import Template
from evalgate.datasets.rows import Dataset, FilePart, listed_rows

_UNKNOWN_TYPE = "application/octet-stream"
_OFFICE = "application/vnd.openxmlformats-officedocument"
# Python's versions lack these, or differ on them.
_MORE_TYPES = {
    ".jfif": "image/jpeg",
    ".md": "text/markdown",
    ".wav": "audio/wav",
    ".webp": "image/webp",
    ".docx": f"{_OFFICE}.wordprocessingml.document",
    ".xlsx": f"{_OFFICE}.spreadsheetml.sheet",
    ".pptx": f"{_OFFICE}.presentationml.presentation",
}
# Providers refuse these under another type, and a file's name often gives one.
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "application/pdf": rb"%PDF-",
}
_SIGNATURE_BYTES = 12
# Between double quotes, JSON, YAML and Python have read the `\r` of `img\r1.png` as one character.
_TO_SLASHES = str.maketrans(
    {"\\": "/", "\a": "/a", "\b": "/b", "\x1b": "/e", "\f": "/f", "\n": "/n", "\r": "/r", "\t": "/t", "\v": "/v"}
)
_BACKSLASH_IN_LIST = re.compile(r"""\\[\\/]|\\(?!u[0-9a-fA-F]{4}|["'])""")
_DATA_URL = re.compile(r"data:([\w.+-]+/[\w.+-]+)?[^,]*;base64,", re.IGNORECASE)
_URL = re.compile(r"[a-z][a-z0-9+.-]+://|data:", re.IGNORECASE)
_BETWEEN_PATHS = re.compile(r"[,;|\n]")
_LFS_POINTER = b"version https://git-lfs."
_TOO_LARGE = f"is above the limit of {limits.ATTACHMENT_BYTES // limits.MIB} MiB"
_WRITE_PATHS = "Save each picture as a file, write its path in the cell, and take the pictures out of the sheet"
_LONGEST_PATH = 300


@cache
def _media_types() -> mimetypes.MimeTypes:
    """Python's own table and not the machine's, so that a laptop and a runner send the same."""
    types = mimetypes.MimeTypes()
    for suffix, media_type in _MORE_TYPES.items():
        types.add_type(media_type, suffix)
    return types


def _media_type_of(name: str) -> str:
    return _media_types().guess_type(f"file{PurePosixPath(name).suffix}", strict=False)[0] or _UNKNOWN_TYPE


def _media_type_in(content: bytes) -> str | None:
    for media_type, signature in _SIGNATURES.items():
        if re.match(signature, content, re.DOTALL):
            return media_type
    return None


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _on_disk(folder: Path, written: str) -> Path:
    """The place of a path as it is typed: with either slash, and with an accent in one character or in two."""
    place = folder
    for part in Path(written.translate(_TO_SLASHES)).parts:
        if not part.isascii() and not os.path.lexists(place / part):
            with suppress(OSError, ValueError):
                part = next((name for name in os.listdir(place) if _composed(name) == _composed(part)), part)
        place /= part
    return place


def repository_of(config: Path) -> Path:
    """Its root. Without git, the working directory stands for it if the config is in there."""
    folder = config.parent.resolve()
    if git := git_folder(folder):
        return git.parent
    if folder.is_relative_to(Path.cwd()):
        return Path.cwd()
    return folder


def paths_in(value: Any, row: Columns) -> list[str]:
    """The paths that a value of `attach` names. A cell may be empty, or hold several."""
    if is_blank(value):
        return []
    if isinstance(value, list | tuple | Iterator):
        return [path for item in value for path in paths_in(item, row)]
    if isinstance(value, os.PathLike):
        return [os.fspath(value)]
    if value in row.values():
        return _paths_in_cell(value)
    return [as_text(value).strip()]


def _paths_in_cell(cell: Any) -> list[str]:
    items = cell
    if not isinstance(cell, list):
        text = as_text(cell)
        items = list_in(_BACKSLASH_IN_LIST.sub("/", text))
        if items is None:
            items = [piece.strip() for piece in _BETWEEN_PATHS.split(text) if piece.strip()]
            if not all(PurePosixPath(piece).suffix for piece in items):  # the comma is part of a name
                items = [text]
    return [as_text(item).strip() for item in items if not is_blank(item)]


def _is_in_row(path: str, row: Columns) -> bool:
    for cell in row.values():
        if isinstance(cell, dict):
            if _is_in_row(path, Columns(cell)):
                return True
        elif isinstance(cell, str | list) and path in _paths_in_cell(cell):
            return True
    return False


@frozen
class FileFinder:
    """Finds one eval's files. Its methods raise ValueError."""

    root: Path  # of the repository, without links
    folder: Path  # of the file that defines the eval
    rows_folder: Path  # of its dataset
    _found: dict[Path, Attachment] = field(default_factory=dict)
    _attached_in_code: dict[FileInfo, Attachment] = field(default_factory=dict)

    def at(self, path: str, row: Columns) -> Attachment:
        return self._file(self._place_of(path, row))

    def in_code(self, path: str, row: Columns) -> Attachment:
        """It is looked at anew each time, since an eval in Python may have just written it."""
        place = self._place_of(path, row)
        from_working_directory = _on_disk(Path.cwd(), path)  # as `glob` gives it
        if not os.path.lexists(place) and os.path.lexists(from_working_directory):
            place = from_working_directory
        file = self._read(place)
        file = replace(file, recorded_path=os.path.relpath(place.parent.resolve() / place.name, self.root))
        self._attached_in_code[file.info] = file
        return file

    def as_recorded(self, info: FileInfo) -> Attachment | None:
        """The file that an eval in Python attached, in this run or an earlier one. None if it has changed since."""
        if info in self._attached_in_code:
            return self._attached_in_code[info]
        if info.path:
            with suppress(ValueError):
                file = self._read(self.root / info.path)
                if file.digest == info.digest:
                    return file
        return None

    def _place_of(self, path: str, row: Columns) -> Path:
        """A path is relative to the file that names it. Both the dataset and the eval name one that fills a cell."""
        if _URL.match(path):
            advice = "Commit the file, or write the URL as a part of the row's `messages`"
            raise ValueError(f"`attach` takes a path, but was given a URL, and evalgate fetches none. {advice}")
        beside_eval, beside_rows = _on_disk(self.folder, path), _on_disk(self.rows_folder, path)
        if _is_in_row(path, row) and (os.path.lexists(beside_rows) or not os.path.lexists(beside_eval)):
            return beside_rows
        return beside_eval

    def of_part(self, part: FilePart) -> Attachment:
        if part.is_base64 or _DATA_URL.match(part.source):
            return _inline(part)
        if part.source.lower().startswith(("http://", "https://")):
            return _linked(part)
        if _URL.match(part.source):
            raise ValueError("a file's URL is neither `https:` nor `data:` with base64. Write one of those, or a path")
        file = self._file(_on_disk(self.rows_folder, part.source))
        return replace(file, name=part.name or file.name, detail=part.detail)

    def _file(self, path: Path) -> Attachment:
        if path not in self._found:
            self._found[path] = self._read(path)
        return self._found[path]

    def _read(self, path: Path) -> Attachment:
        try:
            real_path = Path(os.path.realpath(path))
            problem = self._why_not_attachable(real_path)
            if problem is None:
                with real_path.open("rb") as file:
                    media_type = _media_type_in(file.read(_SIGNATURE_BYTES)) or _media_type_of(path.name)
                    file.seek(0)
                    digest = hashlib.file_digest(file, "sha256").hexdigest()
                    return Attachment(_composed(path.name), media_type, digest, file.tell(), path=real_path)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            problem = why_unreadable(path, cause, "A path is relative to the file that names it")
        raise ValueError(f"the file `{clip(str(path), _LONGEST_PATH)}` {problem.cause}. {problem.advice}")

    def _why_not_attachable(self, path: Path) -> Problem | None:
        # git's own folder may hold the job's token.
        if not path.is_relative_to(self.root) or ".git" in path.relative_to(self.root).parts:
            return Problem("is outside the repository, or links to a file that is", "Commit a copy")
        size = path.stat().st_size
        if not path.is_file():
            return Problem("is a folder, or no plain file", "Name each file")
        if size > limits.ATTACHMENT_BYTES:
            return Problem(_TOO_LARGE, "Attach a smaller one")
        if size == 0:
            return Problem("is empty", "Attach one that has content")
        with path.open("rb") as file:
            if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
                return Problem("is a Git LFS pointer", "Check out with `lfs: true`, or run `git lfs pull`")
        return None


def _inline(part: FilePart) -> Attachment:
    header = _DATA_URL.match(part.source)
    encoded = part.source[header.end() :] if header else part.source
    try:
        content = base64.b64decode("".join(encoded.split()), validate=True)
    except ValueError:
        content = b""
    if not content:
        raise ValueError("a file in the row is empty, or is not valid base64. Encode it again")
    if len(content) > limits.ATTACHMENT_BYTES:
        raise ValueError(f"a file in the row {_TOO_LARGE}. Attach a smaller one")

    if header and header[1]:
        media_type = header[1].lower()
    else:
        media_type = _media_type_of(part.name or "")
    media_type = _media_type_in(content) or media_type
    stem = "image" if part.is_image else "file"
    name = part.name or stem + (_media_types().guess_extension(media_type) or "")
    digest = hashlib.sha256(content).hexdigest()
    return Attachment(name, media_type, digest, len(content), inline=part.source, detail=part.detail)


def _linked(part: FilePart) -> Attachment:
    """Its name leaves out the query, which may hold a signature."""
    name = part.name or unquote(PurePosixPath(urlsplit(part.source).path).name) or "file"
    media_type = _media_type_of(name)
    if part.is_image and not media_type.startswith("image/"):
        media_type = "image/*"
    digest = hashlib.sha256(part.source.encode(errors="replace")).hexdigest()
    return Attachment(name, media_type, digest, link=part.source, detail=part.detail)


class AttachPattern:
    """A turn's `attach`. Raises ValueError."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._templates = [Template(path) for path in paths]
        self.columns: set[str] = set()
        for template in self._templates:
            self.columns |= template.columns

    def paths(self, row: Columns) -> list[str]:
        paths = []
        for template in self._templates:
            columns = template.columns
            if columns and WHOLE_ROW not in columns and all(is_blank(row.get(name)) for name in columns):
                continue  # this row has no such file
            paths += paths_in(template.render(row), row)
        return paths


def why_files_are_lost(
    columns: Collection[str], paths_of: Callable[[Columns], list[str]], dataset: Dataset | None, *, is_sample: bool
) -> Problem | None:
    """Whether an `attach` over these columns would send nothing where a file was meant. A sample may have none."""
    rows = dataset.rows if dataset else ()
    for name in sorted(set(columns) - {WHOLE_ROW}):
        if not any(name in Columns(row.values) for row in rows):
            return Problem(f"`attach` names the column `{name}`, which no row has", "Correct it, or add `dataset`")
    if dataset is None or not columns:
        return None

    source = dataset.lineage.source
    for name in sorted(columns):
        if numbers := Columns(dataset.error_cells).get(name):
            cause = f"{source}, {listed_rows(numbers)}: `attach` names `{name}`, which holds a picture or an error"
            return Problem(f"{cause} such as #VALUE!", _WRITE_PATHS)
    if dataset.has_pictures:
        for name in sorted(set(columns) - {WHOLE_ROW}):
            if numbers := [row.number for row in rows if is_blank(Columns(row.values).get(name))]:
                cause = f"{source}, {listed_rows(numbers)}: `attach` names `{name}`, which is empty"
                return Problem(f"{cause}, and the sheet holds pictures, which are not sent", _WRITE_PATHS)
    with suppress(ValueError):  # it is told with its row
        if not (is_sample or any(paths_of(Columns(row.values)) for row in rows)):
            return Problem(f"`attach` is empty in every row of {source}", "Fill in the files' paths, or remove it")
    return None
