"""When two spellings are one name."""

import re
import unicodedata
from collections.abc import Sequence

_WHOLE_WITH_POINT = re.compile(r"-?[0-9]{1,15}([.,]0{1,2}|\.[0-9]+e\+[0-9]{2})")


def key(name: object) -> str:
    """A column's name, whatever its case and spacing."""
    text = unicodedata.normalize("NFC", str(name)).strip("\ufeff").strip()
    return re.sub(r"[\s_-]+", "_", text.casefold())


def exact_key(name: object) -> str:
    """That of a column which only its letter case tells from another, as with n and N."""
    return "=" + re.sub(r"[\s_-]+", "_", str(name).strip())


def _whole(text: str) -> str:
    """1.0 is the label 1, and so is the 1.000e+00 that NumPy saves."""
    value = float(text.replace(",", "."))
    return str(int(value)) if value.is_integer() else text


def canonical(names: Sequence[str], what: str) -> list[str]:
    """Names with tidy spaces and accents. Two that differ only in case or spacing are refused."""
    tidy = [" ".join(unicodedata.normalize("NFC", name).split()) for name in names]
    tidy = [_whole(name) if _WHOLE_WITH_POINT.fullmatch(name) else name for name in tidy]
    seen: dict[str, str] = {}
    for name in tidy:
        bare = unicodedata.normalize("NFKC", name).casefold().replace(" ", "").rstrip(".")
        if (other := seen.setdefault(bare, name)) != name:
            raise ValueError(
                f"the {what} {other!r} and {name!r} differ only in case or spacing, or a final "
                "dot; spell them alike, or clearly apart"
            )
    return tidy
