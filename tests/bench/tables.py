"""How the benchmarks choose their parts, and print."""

import sys
from statistics import median


def print_table(title, heads, rows):
    print(f"\n{title}\n\n| " + " | ".join(heads) + " |\n" + "|---" * len(heads) + "|")
    for row in rows:
        cells = (f"{it:,}" if isinstance(it, int) else it for it in row)
        print("| " + " | ".join(cells) + " |", flush=True)


def spread(values, digits=0):
    """The median, and the least and the most."""
    values = [it for it in values if it is not None]
    if not values:
        return ""
    middle, least, most = (f"{it:,.{digits}f}" for it in (median(values), min(values), max(values)))
    return middle if least == most else f"{middle} ({least} to {most})"


def run_parts(names, usual):
    parts = {it.__name__: it for it in usual}
    if unknown := set(names) - parts.keys():
        sys.exit(f"there is no part '{min(unknown)}'; choose from {', '.join(parts)}")
    for part in [parts[name] for name in names] or usual:
        part()
