"""Small files, and suites that attach them."""

import base64
import struct
import zlib

from tests.suites import one


def png(shade, side=8):
    """A grey square."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0)
    pixels = zlib.compress((b"\0" + bytes([shade]) * side) * side)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")


DARK, LIGHT = png(20), png(230)
PDF = b"%PDF-1.4\n" + bytes(range(256))  # every byte, so that a wrong alphabet or a decoding as text shows
SCRIPTED = b'<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"><script>alert("attached")</script></svg>'


def encoded(content):
    return base64.b64encode(content).decode()


def data_url(content, media_type="image/png"):
    return f"data:{media_type};base64,{encoded(content)}"


def images_in(content):
    """The URLs of the images in a message of Chat Completions."""
    if isinstance(content, str):
        return []
    return [part["image_url"]["url"] for part in content if part["type"] == "image_url"]


def shade_of(content):
    """An agent's reply: what it sees."""
    shades = {data_url(DARK): "dark", data_url(LIGHT): "light"}
    return " ".join(shades.get(url, "other") for url in images_in(content)) or "nothing"


def looks_at(attach="a.png", expected="dark", **settings):
    return one("Which shade?", {"equals": expected}, attach=attach, **settings)


def over_rows(project, rows, path="rows.jsonl", **settings):
    project.write(path, rows)
    return looks_at("{{ image }}", "{{ shade }}", dataset=path, **settings)
