"""Runs the commands of a page of the manual: `python demo.py PAGE FOLDER`.

The page's `console` blocks run in one shell, in a copy of the example files, with a key and a
cache of their own. A command must exit 0, or with the status that its comment gives.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

_MARK = ".evlog-demo"


def script_for(page: str) -> str:
    lines = []
    for block in re.findall(r"(?ms)^```console\n(.*?)^```", page):
        for command in re.findall(r"(?m)^\$ (.*)", block):
            expected = re.search(r"# exits (\d+)", command)
            lines.append(f"printf '\\n$ %s\\n' {shlex.quote(command)}")
            lines += [command, f"[ $? = {expected[1] if expected else 0} ] || exit 1"]
    return "\n".join(lines)


def main(page: Path, folder: Path) -> int:
    if (folder / _MARK).exists():
        shutil.rmtree(folder)
    folder.mkdir(parents=True)
    (folder / _MARK).touch()
    project = folder / "project"
    shutil.copytree(Path(__file__).parent, project, ignore=shutil.ignore_patterns("demo.py"))
    environment = {name: value for name, value in os.environ.items() if name[:6] != "EVLOG_"}
    environment["EVLOG_HOME"] = str(folder / "home")
    environment["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    script = script_for(page.read_text("utf-8"))
    return subprocess.run(["sh", "-c", script], cwd=project, env=environment).returncode


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2]).absolute()))
