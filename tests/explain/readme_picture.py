"""Takes the README's picture: readme_picture.py PAGE.html writes the page's top, down to its timeline, into docs/."""

import base64
import io
import sys
import tempfile
from pathlib import Path

from PIL import Image

from browser import CHROMIUM, Browser

PICTURE = Path(__file__).resolve().parents[2] / "docs/report.png"
WIDTH, SCALE, MARGIN = 1200, 1.5, 12


def take(page, destination):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        browser = Browser(profile)
        try:
            browser.resize(WIDTH, 2000)
            browser.send("Emulation.setScrollbarsHidden", hidden=True)
            browser.open(page)
            bottom = browser.evaluate(
                "document.querySelector('#timeline').closest('.card').getBoundingClientRect().bottom"
            )
            clip = {"x": 0, "y": 0, "width": WIDTH, "height": bottom + MARGIN, "scale": SCALE}
            taken = base64.b64decode(browser.send("Page.captureScreenshot", clip=clip)["data"])
        finally:
            browser.close()
    # A palette makes the file a third as large.
    picture = Image.open(io.BytesIO(taken)).convert("RGB")
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(destination, optimize=True)


if __name__ == "__main__":
    if not CHROMIUM:
        sys.exit("it needs Chromium (apt install chromium)")
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    take(Path(sys.argv[1]).resolve(), PICTURE)
