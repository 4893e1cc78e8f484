"""The compact judge's memory, and its CPU time for each item of labelled files.

python benchmarks/judge.py FILE:TASK ... [--most N]
"""

import argparse
import os
import resource
import statistics
import time
from pathlib import Path

from overread.core.choices import JudgeChoice
from overread.judge.validation import labelled_rows
from overread.services.folders import Folders
from overread.services.models.judges import choose_judge

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("files", nargs="+", metavar="FILE:TASK")
parser.add_argument("--most", type=int, default=100, help="rows of each file")
arguments = parser.parse_args()

os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
judge = choose_judge(Folders.from_environment(), JudgeChoice()).load()
for named in arguments.files:
    file, _, task = named.rpartition(":")
    seconds = []
    for row in labelled_rows.read_rows(Path(file), task)[: arguments.most]:
        start = time.process_time()
        [reply] = judge.answer([row.request], {})
        assert not reply.failed, reply.text
        seconds.append(time.process_time() - start)
    mean, most = statistics.mean(seconds), max(seconds)
    print(f"{task}: {len(seconds)} rows, mean {mean:.2f} s, most {most:.2f} s")
print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB")
