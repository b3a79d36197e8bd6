"""Run the library beside its peers, and print true errors, seconds and ratios.

The exit status is 1 if an accuracy, a target or a limit is missed.
"""

import argparse
import os
import sys

from benchmarks import (
    calls,
    cases,
    constants,
    limits,
    localization,
    particles,
    passage,
    precision,
    races,
    transport,
)

RACES = {
    case.name: (race, case)
    for race, case in [
        (races.run, cases.WELL1D),
        (races.run, cases.WELL2D),
        (races.same_grid, cases.WELL3D),
        (races.gap, cases.GAP2D),
        (races.run, cases.HOPF2D),
        (races.run, cases.KRAMERS),
        (races.run, cases.DRIVEN1D),
        (races.run, cases.DRIVEN2D),
    ]
}
for topic in (constants, transport, particles, passage, localization):
    RACES |= topic.RACES
LIMITS = {
    "import": limits.importing,
    "first": limits.first_answer,
    "growth": limits.growth,
    "memory": limits.memory,
    **particles.LIMITS,
}
TABLES = {"calls": calls.table, "precision": lambda: precision.draw("docs/precision.png")}


def report_race(name: str, options: races.Options) -> bool:
    race, case = RACES[name]
    ours, *others = laps = race(case, options)
    for lap in laps:
        note = "" if lap.error <= case.accuracy else f"  misses {case.accuracy:g}"
        print(f"  {lap.who:<36} error {lap.error:7.1e} {lap.seconds:10.4f} s{note}")
    ratio = min(lap.seconds for lap in others) / ours.seconds
    met = ratio >= case.target and ours.error <= case.accuracy
    print(f"  ratio {ratio:.1f}×, target {case.target:g}×: {'met' if met else 'MISSED'}")
    return met


def report_limits(name: str, options: races.Options) -> bool:
    met = True
    for what, measured, limit in LIMITS[name](options):
        verdict = "met" if measured <= limit else "MISSED"
        print(f"  {what:<54} {measured:6.2f}, limit {limit:g}: {verdict}")
        met &= measured <= limit
    return met


def main() -> int:
    names = [*RACES, *LIMITS, *TABLES]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("case", nargs="*", help=f"any of {', '.join(names)}; by default all")
    parser.add_argument("--search", action="store_true", help="search again for the peers' grids")
    parser.add_argument("--cells", type=int, help="a small size, only to try the scripts")
    arguments = parser.parse_args()
    if unknown := set(arguments.case) - set(names):
        parser.error(f"unknown case {min(unknown)!r}; the cases are {', '.join(names)}")
    os.environ["TQDM_DISABLE"] = "1"
    options, met = races.Options(arguments.search, arguments.cells), True
    for name in arguments.case or names:
        print(name, flush=True)
        if name in TABLES:
            TABLES[name]()
        else:
            met &= (report_race if name in RACES else report_limits)(name, options)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
