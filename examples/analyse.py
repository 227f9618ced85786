"""Sums up a CSV file of sales by region, and writes report.md.

holdfast run -- python3 analyse.py sales.csv
"""

import csv
import statistics
import sys
from collections import defaultdict
from pathlib import Path


def revenues_by_region(path: Path) -> dict[str, list[int]]:
    revenues = defaultdict(list)
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            revenues[row["region"]].append(int(row["units"]) * int(row["unit_price"]))
    return revenues


def main() -> None:
    revenues = revenues_by_region(Path(sys.argv[1]))
    lines = [
        f"{region}: {sum(amounts)} in all, {statistics.mean(amounts):.1f} a month"
        for region, amounts in sorted(revenues.items())
    ]
    lines.append(f"total revenue: {sum(sum(amounts) for amounts in revenues.values())}")
    print(*lines, sep="\n")
    Path("report.md").write_text("# Revenue\n\n" + "".join(f"- {line}\n" for line in lines))


if __name__ == "__main__":
    main()
