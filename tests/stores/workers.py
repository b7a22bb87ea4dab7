"""Writers that claim and finish shards until none is left: `workers.py URL COUNT FOLDER`.

Each is a process with a home of its own, and prints each shard that it is given.
"""

import multiprocessing
import os
import sys

import eventlog
from eventlog.errors import NoneFreeYet, NotEnoughShards


def work(url, name, folder):
    os.environ["EVLOG_HOME"] = os.path.join(folder, name)
    with eventlog.open(url) as log:
        run = log.run("r")
        while True:
            try:
                shard = run.claim("d", worker=name)
            except (NotEnoughShards, NoneFreeYet):
                return
            os.write(1, b"%d\n" % shard.shard)
            shard.done()


if __name__ == "__main__":
    url, count, folder = sys.argv[1:]
    with eventlog.open(url) as first:  # imports what they need once, and not in each
        first.run("r")
    fork = multiprocessing.get_context("fork")
    workers = [fork.Process(target=work, args=(url, f"w{n}", folder)) for n in range(int(count))]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    sys.exit(any(worker.exitcode for worker in workers))
