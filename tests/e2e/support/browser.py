"""Running a script in the HTML report."""

import html
import json
import subprocess

from support.elf import run
from support.processes import PATIENCE


def in_browser(tmp_path, page, script):
    """Loads the page, runs the body of a JavaScript function in it, and gives its result."""
    probe = f"""<script>
        const all = (selector) => [...document.querySelectorAll(selector)];
        const texts = (selector) => all(selector).map((each) => each.textContent);
        const search = (text) => {{
            all("#search")[0].value = text;
            all("#search")[0].dispatchEvent(new Event("input"));
            return texts("#matches")[0];
        }};
        document.body.textContent = "RESULT" + JSON.stringify((() => {{ {script} }})()) + "RESULT";
    </script>"""
    (tmp_path / "page.html").write_text(page + probe)
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server"]
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]
    command = ["--headless", "--no-sandbox", f"--user-data-dir={tmp_path}/profile"]
    command += [*offline, *quiet, "--dump-dom", (tmp_path / "page.html").as_uri()]
    document = run("chromium", *command, text=True, stderr=subprocess.DEVNULL, timeout=PATIENCE)
    return json.loads(html.unescape(document.split("RESULT")[1]))
