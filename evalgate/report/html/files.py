"""A message's files. Each shows its name, and an image itself for as long as the page has room."""

import re
from collections.abc import Mapping, Sequence

from markupsafe import Markup, escape

from evalgate.base.attachments import BITMAPS
from evalgate.base.records import FileInfo
from evalgate.base.text import clip

_MOST_BYTES = 5_000_000
_MOST_NAMED = 20  # of one message
# Only `with_files` can write this, since all other text is escaped.
_SLOT = re.compile(r'<span class="file" data-image="([a-z/]+) ([0-9a-f]{64})">([^<]*)</span>')


def with_files(message: str, files: Sequence[FileInfo]) -> str:
    if not files:
        return message
    markup = escape(message)
    for file in files[:_MOST_NAMED]:
        name = clip(file.name, 120)
        if file.media_type in BITMAPS:
            slot = Markup('<span class="file" data-image="{} {}">{}</span>')
            markup += slot.format(file.media_type, file.digest[:64], name)
        else:
            markup += Markup('<span class="file">{}</span>').format(name)
    if len(files) > _MOST_NAMED:
        markup += Markup('<span class="file">and {} more</span>').format(len(files) - _MOST_NAMED)
    return markup


class Gallery:
    """Puts images into conversations that are already drawn, within a share of the page that is set aside."""

    def __init__(self, images: Mapping[str, str], spare_bytes: int) -> None:
        self._images = images
        self.room = min(spare_bytes, _MOST_BYTES) if images else 0

    def with_images(self, replay: Markup) -> Markup:
        """Each image once, where it first stands."""
        shown = set()

        def fill(slot: re.Match[str]) -> str:
            media_type, digest, name = slot.groups()
            if digest in shown or digest not in self._images:
                return slot[0]
            source = f"data:{media_type};base64,{self._images[digest]}"
            filled = f'<span class="file"><img alt="" src="{source}">{name}</span>'
            if len(filled) > self.room:
                return slot[0]
            self.room -= len(filled)
            shown.add(digest)
            return filled

        return Markup(_SLOT.sub(fill, str(replay)))
