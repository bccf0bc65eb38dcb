"""Work for one interpreter to do as several services: services.py NAME SECONDS."""

import ast
import csv
import decimal
import hashlib
import inspect
import io
import json
import pickle
import re
import sqlite3
import sys
import time
import xml.etree.ElementTree as tree
import zlib

ROWS = [{"id": n, "name": f"sensor-{n * 7919 % 1000}", "value": n / 7} for n in range(300)]


def telemetry():
    text = json.dumps(sorted(ROWS, key=lambda row: row["name"]))
    return hashlib.sha256(zlib.compress(text.encode())).digest(), json.loads(text)


def ledger():
    with sqlite3.connect(":memory:") as base:
        base.execute("CREATE TABLE t(id, name, value)")
        base.executemany("INSERT INTO t VALUES (:id, :name, :value)", ROWS)
        sums = base.execute("SELECT sum(value) FROM t GROUP BY name ORDER BY 1").fetchall()
    return [decimal.Decimal(total).sqrt() for (total,) in sums]


def rules():
    source = inspect.getsource(csv)
    return compile(ast.parse(source), "rules", "exec"), re.findall(r"def (\w+)\(", source)


def settings():
    text = io.StringIO()
    csv.DictWriter(text, list(ROWS[0])).writerows(ROWS)
    root = tree.fromstring(
        "<a>" + "".join(f"<b c='{n}'/>" for n in text.getvalue().split()) + "</a>"
    )
    return pickle.loads(pickle.dumps([child.attrib for child in root]))


def everything():
    return telemetry(), ledger(), rules(), settings()


kept, end = [], time.monotonic() + float(sys.argv[2])
while time.monotonic() < end:
    kept = [*kept[-20:], globals()[sys.argv[1]]()]
