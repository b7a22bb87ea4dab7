"""Markdown through a real parser, and HTML in a real browser."""

import html
import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from eventlog.events import CursorMoved, DatasetDeclared, ShardsConsumed, ShardsHeldOut
from tests.reports.example import tell_story
from tests.servers import require_program

NASTY = "# <script>alert(1)</script>\"'><img src=x> | *a* _b_ `c` [d](e) ~~f~~ {{7*7}} &amp; \\"
QUIET = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --allow-file-access-from-files"
).split()
# The report allows no script, so this page holds it in a frame and looks at what was drawn.
PROBE = """<iframe src="report.html" width="WIDTH" onload="look(contentDocument)"></iframe>
<pre id="seen"></pre><script>function look(page) {
  const paths = [...page.querySelectorAll('.map > path')], style = getComputedStyle(page.body);
  seen.textContent = JSON.stringify({
    text: page.body.innerText, ink: style.color, ground: style.backgroundColor,
    tags: [...new Set([...page.querySelectorAll('*')].map(each => each.localName))],
    elements: page.querySelectorAll('*').length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    fills: POINTS.map(([x, y]) => paths.filter(path => path.isPointInFill(new DOMPoint(x, y)))
      .map(path => path.getAttribute('fill').slice(5, -1))),
    textures: [...page.querySelectorAll('pattern[id^=run]')]
      .map(each => each.children[1]?.getAttribute('d')),
  });
}</script>"""


@pytest.fixture
def browse(workspace, tmp_path):
    program = require_program("chromium")

    def look(report, points=(), dark=False, width=1100):
        report.write("report.html")
        probe = PROBE.replace("POINTS", json.dumps(points)).replace("WIDTH", str(width))
        Path("probe.html").write_text(probe)
        command = [program, *QUIET, f"--user-data-dir={tmp_path / 'browser'}", "--dump-dom"]
        command += ["--no-sandbox"] * (os.geteuid() == 0)
        command += [f"--blink-settings=preferredColorScheme={int(not dark)}"]
        done = subprocess.run(
            [*command, (workspace / "probe.html").as_uri()], capture_output=True, timeout=120
        )
        seen = re.search(r'<pre id="seen">(.+?)</pre>', done.stdout.decode(), re.DOTALL)
        return json.loads(html.unescape(seen[1]))

    return look


@pytest.fixture
def nasty(log):
    dataset, run = NASTY, f"- {NASTY}"
    log.append(DatasetDeclared(dataset, 3), CursorMoved(dataset, 1))
    log.reset(dataset, 0, f"{NASTY}\n\n# heading\x1b[2J\x9b\u202e http://localhost/x")
    log.fail(log.claim(run, dataset).claim, NASTY)
    log.acknowledge(log.audit().findings[0].id, NASTY)
    log.done(log.claim(run, dataset).claim, step=1)
    return log.report(run, against=f"{run}@start")


def brightness(colour):
    return sum(map(int, re.findall(r"\d+", colour)[:3])) / 3


def test_users_text_stays_text_in_markdown(nasty):
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    page = parser.render(nasty.render("md"))
    assert not {"script", "img", "em", "a", "s"} & set(re.findall(r"<(\w+)", page))
    assert page.count("<h1>") == 1
    assert f"<td>{html.escape(NASTY).replace('&#x27;', chr(39))}</td>" in page
    assert "http://" not in nasty.render("md")


@pytest.mark.parametrize("form", ["md", "html", "json", "intoto"])
def test_no_form_can_drive_a_terminal(nasty, form):
    assert not set("\x1b\x9b\u202e") & set(nasty.render(form))


def test_users_text_stays_text_in_a_browser(nasty, browse):
    seen = browse(nasty, width=400)
    assert NASTY in seen["text"]
    assert not {"script", "img", "a", "link", "iframe"} & set(seen["tags"])
    assert seen["overflow"] == 0


def test_the_example_in_light_and_dark(log, browse):
    tell_story(log)
    cells = [(shard % 24 * 40 + 20, shard // 24 * 40 + 20) for shard in (0, 16, 24, 32, 40, 47)]
    light, dark = (browse(log.report("tuned"), cells, dark) for dark in (False, True))
    assert light["fills"] == [
        ["run0", "voided40"],
        ["run1"],
        ["not-ready"],
        ["run1", "partial40"],
        ["free"],
        ["held-out"],
    ]
    assert brightness(light["ground"]) - brightness(light["ink"]) > 180
    assert brightness(dark["ink"]) - brightness(dark["ground"]) > 180
    assert len(set(light["textures"])) == len(light["textures"])
    for words in ("Cursor over time", "abandoned", "this report", "evlog verify THIS-FILE"):
        assert words in light["text"]


def test_a_hundred_thousand_shards(log, browse):
    log.append(DatasetDeclared("d", 100_000), ShardsHeldOut("d", [99_998]))
    log.append(
        ShardsConsumed("d", range(30_000), "a"), ShardsConsumed("d", range(30_001, 90_000, 2), "b")
    )
    shards = (29_999, 30_000, 30_001, 99_998, 99_999, 100_000)
    seen = browse(log.report(), [(n % 480 * 2 + 1, n // 480 * 2 + 1) for n in shards])
    assert seen["fills"] == [["run0"], ["free"], ["run1"], ["held-out"], ["free"], []]
    assert seen["elements"] < 2_000
    assert os.path.getsize("report.html") < 2 << 20
    assert len(log.report().render("md")) < 20_000


def test_many_runs_checkpoints_and_shards_stay_bounded(log):
    log.append(DatasetDeclared("d", 10_000_000))
    for number in range(40):
        log.start(f"r{number}", resume=f"r{number - 1}" if number else None)
        for step in range(4):
            log.append(ShardsConsumed("d", [number * 4 + step], f"r{number}"))
            log.checkpoint(f"r{number}", step=step)
    page = log.report("r39").render("html")
    assert len(page) < 150_000
    for words in ("A cell is 63 shards", "in earlier runs", "after 3 more", "20 earlier rows"):
        assert words in page


@pytest.mark.parametrize("form", ["md", "html"])
def test_an_empty_log(log, form):
    assert "the log holds none out" in log.report().render(form)
