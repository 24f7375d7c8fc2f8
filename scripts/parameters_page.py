"""Print docs/parameters.md from the methods' parameter dataclasses."""

from dataclasses import Field, fields

from widemargin.algorithms.params import Params
from widemargin.algorithms.registry import ESTIMATORS, algorithm

_INTRODUCTION = """# Parameters

The same names serve the scikit-learn constructors, Spark's Params, `--set` and job files. This page is written by
`python scripts/parameters_page.py > docs/parameters.md`.
"""


def _row(item: Field) -> str:
    default = f'"{item.default}"' if isinstance(item.default, str) else item.default
    return f"| `{item.name}` | `{default}` | {item.metadata['rule'].text} | {item.metadata['doc']} |\n"


def _section(title: str, rows: list[str]) -> str:
    return f"\n## {title}\n\n| Name | Default | Values | Meaning |\n| --- | --- | --- | --- |\n{''.join(rows)}"


def page() -> str:
    shared = [_row(item) for item in fields(Params)]
    text = _INTRODUCTION + _section("Every estimator", shared)
    for name, title in ESTIMATORS.items():
        own = [row for row in map(_row, fields(algorithm(name).params)) if row not in shared]
        text += _section(f"{title} (`{name}`)", own)
    return text


if __name__ == "__main__":
    print(page(), end="")
