"""A real git repository, whose commits are a second apart."""

import json
import os
import subprocess
import time


class Repository:
    def __init__(self, folder, is_live=False):
        """With `is_live`, commits have the real time."""
        self.folder, self.day, self.is_live = folder, 0, is_live
        folder.mkdir(exist_ok=True)
        self.git("init", "-q")

    def git(self, *words):
        self.day += 1
        who = {
            "NAME": "Data Bot",
            "EMAIL": "bot@example.org",
            "DATE": f"{int(time.time()) if self.is_live else 1786000000 + self.day} +0700",
        }
        environment = {
            f"GIT_{role}_{k}": v for role in ("AUTHOR", "COMMITTER") for k, v in who.items()
        }
        command = ["git", "-C", self.folder, *words]
        return subprocess.check_output(command, env=os.environ | environment, text=True)

    def commit(self, subject, **files):
        for name, content in files.items():
            text = content if isinstance(content, str) else json.dumps(content)
            (self.folder / name).parent.mkdir(exist_ok=True)
            (self.folder / f"{name}.json").write_text(text)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", subject)
