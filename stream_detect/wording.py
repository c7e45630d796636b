"""Small pieces of the messages that users read."""

from collections.abc import Iterable
from difflib import get_close_matches

MOST_LISTED = 30


def printable(text: str) -> str:
    """Spell out control characters, so that text from events cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def listing(names: Iterable[str]) -> str:
    shown = [printable(name[:80]) for name in names]
    more = f" and {len(shown) - MOST_LISTED} more" if len(shown) > MOST_LISTED else ""
    return ", ".join(shown[:MOST_LISTED]) + more


def suggestion(wrong: str, names: Iterable[str]) -> str:
    """A sentence that offers the name nearest to a misspelt one, or else all the names."""
    known = list(names)
    by_spelling = {name.lower(): name for name in known}
    nested = [name for name in by_spelling if name.endswith(f".{wrong.lower()}")]
    if close := nested or get_close_matches(wrong.lower(), by_spelling, n=1):
        return f"Did you mean {by_spelling[close[0]]!r}?"
    return f"Choose from: {listing(known)}."
