"""Keeps untrusted text from acting on a terminal or breaking an encoder."""

import re
from collections.abc import Sequence
from os.path import commonprefix

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(text: str) -> str:
    """The text with every control character but newline and tab shown as a symbol."""
    return _CONTROLS.sub(_symbol, text.replace("\r\n", "\n"))


def _symbol(match: re.Match[str]) -> str:
    code = ord(match[0])
    return chr(0x2400 + code) if code < 0x20 else "\ufffd"


def well_formed(text: str) -> str:
    """The text without lone surrogates, which SQLite, JSON and llama.cpp all refuse."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def one_line(text: str, width: int) -> str:
    """The start of the text on one line of at most `width` characters."""
    line = " ".join(text[: width * 8].split())
    return line if len(line) <= width else line[: width - 1] + "…"


def both_ends(text: str, size: int) -> str:
    """That many characters from each end, or all of it if it has no more."""
    return text if len(text) <= 2 * size else f"{text[:size]}\n{text[-size:]}"


def shared_ends(one: str, other: str) -> tuple[int, int]:
    """How many characters two texts share at the start, and how many more at the end."""
    head = len(commonprefix([one, other]))  # noqa: RUF071
    return head, len(commonprefix([one[head:][::-1], other[head:][::-1]]))  # noqa: RUF071


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Sequence[str], most: int = 10) -> str:
    """The names with commas between them, and a count in place of those past `most`."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def dollars(amount: float) -> str:
    if 0 < amount < 0.00005:
        return "<$0.0001"
    return f"${amount:.4f}" if 0 < amount < 0.01 else f"${amount:,.2f}"
