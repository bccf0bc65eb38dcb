"""Keeps the interpreter and some of its C libraries busy for some seconds of CPU time."""

import json
import os
import re
import sys
import time
import zlib

records = [{"id": n, "name": f"sensor-{n * 7919 % 1000}", "value": n / 7} for n in range(2000)]
while time.process_time() < float(sys.argv[1]):
    text = json.dumps(sorted(records, key=lambda record: record["name"]))
    zlib.compress(text.encode(), 3)
    re.findall(r"sensor-(\d+)", text)
    json.loads(text)
    for _ in range(300):
        os.stat("/")
print(f"used {time.process_time():.3f} s of CPU")
