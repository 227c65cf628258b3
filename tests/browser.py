"""Open a page in Chromium at a given width, with no network, and measure how it is laid out."""

import html
import json
import re
import subprocess
from types import SimpleNamespace

from programs import from_debian

WIDTHS = (1280, 390)
SCREEN_HEIGHT = 800
# Headless Chromium has no window under 500 px, so the page goes into a frame of the width.
_FRAME = """<!doctype html><meta charset="utf-8">
<iframe style="width: {width}px; height: {height}px; border: 0" srcdoc="{page}"></iframe>
<pre id="layout"></pre>
<script>{script}</script>"""
_MEASURE = r"""
const frame = document.querySelector("iframe");
frame.onload = () => {
  const page = frame.contentDocument, view = frame.contentWindow;
  page.querySelectorAll("details").forEach(details => details.open = true);
  const broken = [], cut = [], sizes = [];
  const texts = page.createTreeWalker(page.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const node = texts.currentNode, holder = node.parentElement;
    if (!node.data.trim() || holder.closest("style, title")) continue;
    const scale = holder.getScreenCTM ? holder.getScreenCTM().a : 1;
    sizes.push(parseFloat(view.getComputedStyle(holder).fontSize) * scale);
    const unbreakable = holder.closest("pre") ? /[^\n]+/g : /\d(?:[\d.,]*\d)?%?/g;
    for (const match of node.data.matchAll(unbreakable)) {
      const range = page.createRange();
      range.setStart(node, match.index);
      range.setEnd(node, match.index + match[0].length);
      const boxes = [...range.getClientRects()];
      if (new Set(boxes.map(box => Math.round(box.top))).size > 1) broken.push(match[0]);
      const isOutside = boxes.some(box => box.left < -1 || box.right > view.innerWidth + 1);
      if (isOutside && !holder.closest(".scroll, pre")) cut.push(match[0]);
    }
  }
  const isOnFirstScreen = element => element.getBoundingClientRect().bottom <= view.innerHeight;
  const linked = [...page.querySelectorAll("a[href^='#']")].filter(isOnFirstScreen);
  const isInView = cell => cell.getBoundingClientRect().right <= view.innerWidth;
  document.getElementById("layout").textContent = JSON.stringify({
    broken, cut,
    overflow: page.documentElement.scrollWidth - view.innerWidth,
    smallest_font: Math.min(...sizes),
    findings: [...page.querySelectorAll(".findings li")].map(item => item.id),
    linked: linked.map(link => link.getAttribute("href").slice(1)),
    columns_in_view: [...page.querySelector("table").rows[0].cells]
      .filter(isInView).map(cell => cell.textContent.trim()),
    unloaded: [...page.images].filter(image => !image.naturalWidth).length,
  });
};
"""


def layout(page, width, scratch):
    chromium = from_debian("chromium", "chromium", "fonts-dejavu-core")
    framed = scratch / f"{page.stem}-{width}.html"
    text = html.escape(page.read_text())
    framed.write_text(_FRAME.format(width=width, height=SCREEN_HEIGHT, page=text, script=_MEASURE))
    # As root of a namespace without a network, Chromium can have no sandbox of its own.
    command = ["unshare", "--user", "--map-root-user", "--net", chromium, "--headless"]
    command += ["--no-sandbox", "--disable-gpu", "--hide-scrollbars", "--window-size=1400,900"]
    command += [f"--user-data-dir={scratch}/profile", "--dump-dom", framed.as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=300, check=True).stdout
    measured = re.search(r'<pre id="layout">(.+?)</pre>', shown)[1]
    return SimpleNamespace(**json.loads(html.unescape(measured)))


def require_readable(page, width, scratch):
    """No number or command is broken or cut, and the first screen leads to every finding."""
    found = layout(page, width, scratch)
    assert (found.broken, found.cut, found.unloaded) == ([], [], 0)
    assert found.overflow <= 0 and found.smallest_font >= 11
    assert set(found.findings) <= set(found.linked)
    return found
