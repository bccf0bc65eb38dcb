"""How the benchmarks print."""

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
