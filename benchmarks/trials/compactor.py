"""The store's upkeep without pause, at sizes that a small knowledge base reaches: a process to kill."""

import sys
from datetime import timedelta
from pathlib import Path

from kbexpand.store import history, upkeep
from kbexpand.store.store import Change, Store

upkeep.FAN_IN = 2
upkeep.SETTLED_ROWS = 256
upkeep.FEWEST_MERGED = 512
history.HISTORY = history.READING = timedelta(seconds=60)
store = Store(Path(sys.argv[1]))
print("ready", flush=True)
while True:
    for chore in (upkeep.reclaim, upkeep.keep_up, upkeep.clean_up):
        chore(store)
        # What a compaction commits, so that there is always one under way.
        store.write(lambda snapshot: Change(list(snapshot.get(f"own{n}" for n in range(40)).values())))
