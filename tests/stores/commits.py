"""Real commits and logs for the stores' tests."""

import io
import json

import eventlog
from eventlog.chain.head import Head
from eventlog.chain.keyring import FORMAT
from eventlog.chain.keys import SecretKey
from eventlog.chain.writer import CommitWriter
from eventlog.events import LogCreated
from eventlog.stores import open_store

KEY = SecretKey.generate("tester")


class History:
    """Commits, and the head after each. `heads[0]` is empty, and `commits[0]` is event 0."""

    def __init__(self):
        self.commits, self.heads = [], [Head()]
        self._seal([(LogCreated.TYPE, LogCreated(FORMAT, str(KEY.public), "0" * 32))])

    def add(self, commits=1, events=1, text="a"):
        for _ in range(commits):
            self._seal([("x.test", {"text": text})] * events)
        return self

    def branch(self, commits):
        """Another history that shares the first commits."""
        other = History()
        other.commits, other.heads = self.commits[:commits], self.heads[: commits + 1]
        return other

    def export(self, first=0):
        return b"".join(commit.events + commit.seal for commit in self.commits[first:])

    def after(self, commits):
        """What `read(heads[commits])` must give."""
        return (self.commits[commits - 1].seal if commits else b"") + self.export(commits)

    def put(self, url, *, singly=False):
        store = open_store(url)
        store.create()
        for batch in [[commit] for commit in self.commits] if singly else [self.commits]:
            append(store, *batch)
        store.close()
        return url

    def _seal(self, events):
        writer = CommitWriter(self.heads[-1], KEY.public)
        for event in events:
            writer.add(*event)
        commit, stretch = writer.seal(KEY)
        self.commits.append(commit)
        self.heads.append(stretch.after)


def append(store, *commits):
    with store.lock():
        store.append(commits)


def read(store, head=None):
    return b"".join(store.read(head or Head()))


def note(text):
    return {"type": "x.test", "data": {"text": text}}


def notes(url):
    """The text of each note, once the whole log has been verified."""
    with eventlog.open(url) as log:
        lines = map(json.loads, exported(log).splitlines())
    return [line["data"]["text"] for line in lines if line.get("type") == "x.test"]


def exported(log):
    out = io.BytesIO()
    log.export(out)
    return out.getvalue()
