"""The text of a file or a page."""

import io
from functools import lru_cache

MAX_PDF_PAGES = 1000


class Unreadable(Exception):
    """The content is of a kind that holds no text, or is damaged."""


@lru_cache(8)  # a long page is asked for again, part by part
def extract_text(data: bytes, media_type: str, charset: str | None = None) -> str:
    try:
        if data.startswith(b"%PDF-"):
            return _pdf_text(data)
        if "html" in media_type:
            return _html_text(data.decode(charset, "replace") if charset else data)
        if media_type.startswith("text/") or media_type.endswith(("json", "xml")):
            return data.decode(charset or "utf-8-sig", "replace")
    except Exception as error:  # parsers fail in many ways on what the web holds
        raise Unreadable(f"the content is damaged: {error}") from error
    raise Unreadable(f"no text can be read from {media_type}")


def _pdf_text(data: bytes) -> str:
    from pypdf import PdfReader

    pages = PdfReader(io.BytesIO(data)).pages[:MAX_PDF_PAGES]
    return "\n\n".join(page.extract_text() for page in pages)


def _html_text(html: str | bytes) -> str:
    import trafilatura

    main = trafilatura.extract(html, favor_recall=True, include_links=True)
    return main or trafilatura.html2txt(html)
