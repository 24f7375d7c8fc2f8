"""Run benchmark suites on a data folder, store their rows, and rewrite docs/benchmarks.md."""

import argparse
import json
import pkgutil
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from itertools import groupby
from multiprocessing import get_context
from pathlib import Path
from types import ModuleType

from benchmarks import suites
from benchmarks.harness import Folder, Row

HERE = Path(__file__).parent


def main() -> None:
    names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="the data folder; without it, only the page is rewritten")
    parser.add_argument("suites", nargs="*", metavar="SUITE[:CASE,...]", help=f"default: all of {', '.join(names)}")
    options = parser.parse_args()
    for choice in (options.suites or names) if options.data else []:
        name, _, cases = choice.partition(":")
        for case in cases.split(",") if cases else _suite(name).CASES:
            # A process of its own, so that no case inherits another's memory or Spark session.
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                rows = pool.submit(_run, name, case, Folder(options.data)).result()
            print(_tables(rows), flush=True)
            _path(name).write_text(json.dumps(_results(name) | {case: rows}, indent=1) + "\n")
    sections = [_section(name) for name in sorted(filter(_results, names), key=lambda name: _suite(name).ORDER)]
    (HERE.parent / "docs" / "benchmarks.md").write_text("\n".join([(HERE / "preface.md").read_text(), *sections]))


def _run(name: str, case: str, folder: Folder) -> list[Row]:
    return _suite(name).CASES[case](folder)


def _suite(name: str) -> ModuleType:
    return import_module(f"benchmarks.suites.{name}")


def _path(name: str) -> Path:
    return HERE / "results" / f"{name}.json"


def _results(name: str) -> dict[str, list[Row]]:
    return json.loads(_path(name).read_text()) if _path(name).exists() else {}


def _section(name: str) -> str:
    suite, results = _suite(name), _results(name)
    title, _, method = (suite.__doc__ or name).partition("\n")
    rows = [row for case in suite.CASES for row in results.get(case, [])]
    closing = suite.conclude(rows) + "\n" if hasattr(suite, "conclude") else ""
    return f"## {title.rstrip('.')}\n\n{method.strip()} Suite: `{name}`.\n\n{_tables(rows)}\n{closing}".rstrip() + "\n"


def _tables(rows: list[Row]) -> str:
    tables = []
    for headings, group in groupby(rows, key=tuple):
        cells = [["–" if value is None else str(value) for value in row.values()] for row in group]
        tables.append("".join(f"| {' | '.join(line)} |\n" for line in [headings, ["---"] * len(headings), *cells]))
    return "\n".join(tables)


if __name__ == "__main__":
    main()
