"""The one place where the bytes of a text file become text."""

from .._core import Error, printable


def decode_text(contents: bytes, name: str) -> str:
    """Reads UTF-8, or the encoding that a byte-order mark names. `name` is for messages.

    A byte that is not UTF-8 survives as a surrogate escape, so that it is an error only where it matters: a comment
    that was saved as Latin-1 does no harm.
    """
    import webencodings

    try:
        text: str = webencodings.decode(contents, webencodings.UTF8, errors="surrogateescape")[0]
    except UnicodeError as error:
        raise Error(f"{printable(name)}: the text is damaged or cut short ({error})") from None
    return text
