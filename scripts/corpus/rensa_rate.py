#!/usr/bin/env python3
"""Print the seconds that rensa takes for 128 minima of each document, given ready-made shingles.

Usage: rensa_rate.py FILE.jsonl          (needs rensa)
"""

import json
import sys
import time

from rensa import RMinHash  # type: ignore


def main() -> None:
    spent = 0.0
    with open(sys.argv[1], "rb") as lines:
        for line in lines:
            words = json.loads(line)["text"].lower().split()
            shingles = [" ".join(words[start : start + 5]) for start in range(max(1, len(words) - 4))]
            started = time.perf_counter()
            RMinHash(num_perm=128, seed=42).update(shingles)
            spent += time.perf_counter() - started
    print(f"{spent:.3f}")


if __name__ == "__main__":
    main()
