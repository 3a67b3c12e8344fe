"""Reads a page's pictures and text, and opens it in a browser."""

import re
from base64 import b64decode
from html import unescape
from io import BytesIO

import numpy as np
import PIL.Image


def decoded(url):
    return np.asarray(PIL.Image.open(BytesIO(b64decode(url.partition(",")[2]))).convert("RGBA"))


def text_of(html):
    """The words that a reader sees, with single spaces between them."""
    body = re.sub(r"<(style|script)>.*?</\1>", "", html.decode(), flags=re.S)
    spaced = re.sub(r"</(td|th|p|li|dt|strong|h\d|figcaption)>", " ", body)
    return " ".join(unescape(re.sub("<[^>]*>", "", spaced)).split())


def pictures_in(html, section=None):
    """Each picture's caption, its pixels, and its overlays by name."""
    text = html.decode()
    if section:
        text = text.partition(f'<section id="{section}">')[2].partition("</section>")[0]
    return [
        (
            text_of(re.search("<figcaption>.*</figcaption>", figure, re.S)[0].encode()),
            decoded(re.search('src="([^"]*)"', figure)[1]),
            {
                step: decoded(url)
                for url, step in re.findall('src="([^"]*)" alt="" data-step="([^"]*)"', figure)
            },
        )
        for figure in re.findall("<figure.*?</figure>", text, re.S)
    ]


def show(page, file):
    """Open a file, and return a list that gathers errors and any request for something else."""
    faults, url = [], file.resolve().as_uri()
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("request", lambda sent: sent.url.startswith(("data:", url)) or faults.append(sent.url))
    page.goto(url)
    assert page.evaluate("[...document.images].every((each) => each.naturalWidth > 0)")
    return faults


def fits(page, width_px):
    """Whether the page needs no sideways scrolling on a screen this wide."""
    page.set_viewport_size({"width": width_px, "height": 800})
    return page.evaluate("document.documentElement.scrollWidth") <= width_px
