"""Takes the README's picture of the web page, with the starter: python -m tests.screenshot"""

import io
import os
import re
import subprocess
from tempfile import TemporaryDirectory

from PIL import Image

from tests.support.browser import chromium
from tests.support.command import COMMAND
from tests.support.manual import ROOT

MESSAGES = ["你好，你喜欢看电影吗？", "I just got back from a run"]


def photograph(address):
    with chromium() as page:
        page.open(address, width=720, height=400)
        page.wait_for("#model option")
        for message in MESSAGES:
            page.say(message)
        page.all("summary")[-1].click()
        page.wait_for(".attention")
        heights = [part.get_property("scrollHeight") for part in page.all("header, main, footer")]
        page.resize(720, sum(heights) + 4)
        return Image.open(io.BytesIO(page.driver.get_screenshot_as_png()))


def main():
    env = {name: value for name, value in os.environ.items() if not name.startswith("BACKCHAT_")}
    with TemporaryDirectory() as home:
        env |= {"BACKCHAT_HOME": home, "BACKCHAT_METRICS_PORT": "0", "PYTHONPATH": str(ROOT)}
        command = [*COMMAND, "serve", "--port", "0"]
        with subprocess.Popen(command, cwd=home, env=env, stderr=subprocess.PIPE) as server:
            try:
                found = (re.search(rb"page is at ([^,]+)", line) for line in server.stderr)
                picture = photograph(next(filter(None, found))[1].decode())
            finally:
                server.terminate()
    picture.convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(
        ROOT / "docs/page.png", optimize=True
    )


if __name__ == "__main__":
    main()
