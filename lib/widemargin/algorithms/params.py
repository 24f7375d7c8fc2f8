"""Parameters, declared once. The scikit-learn constructor, Spark's Params and the reference page derive from them."""

import difflib
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from widemargin.core.errors import InputError


@dataclass(frozen=True)
class Rule:
    """The values that a parameter takes, in words and as a test. Join rules with ``|``."""

    text: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(f"{self.text} or {other.text}", lambda value: self.accepts(value) or other.accepts(value))


def one_of(*choices: str | None) -> Rule:
    text = ", ".join("None" if choice is None else f'"{choice}"' for choice in choices)
    return Rule(text, lambda value: isinstance(value, str | None) and value in choices)


def number(text: str, accepts: Callable[[Any], bool], kind: type = Real) -> Rule:
    def check(value: Any) -> bool:
        is_number = isinstance(value, kind) and not isinstance(value, bool)
        return is_number and -math.inf < value < math.inf and accepts(value)

    return Rule(text, check)


def integer(least: int) -> Rule:
    return number(f"an integer of at least {least}", lambda value: value >= least, Integral)


POSITIVE = number("a positive number", lambda value: value > 0)
NON_NEGATIVE = number("a number of at least 0", lambda value: value >= 0)
BOOLEAN = Rule("true or false", lambda value: isinstance(value, bool | np.bool_))
_WEIGHTS = Rule(
    "a dict from label to a weight of at least 0",
    lambda value: isinstance(value, Mapping) and all(map(NON_NEGATIVE.accepts, value.values())),
)


def param(default: Any, rule: Rule, doc: str) -> Any:
    return field(default=default, metadata={"rule": rule, "doc": doc})


def penalty(default: float) -> Any:
    return param(default, POSITIVE, "The cost of a margin error. Larger values fit the training rows more closely.")


@dataclass(kw_only=True, eq=False, repr=False)
class Params:
    """What every method takes. Subclasses are declared with the same decorator, and hold nothing but fields."""

    C: float = penalty(1.0)
    kernel: str = param("rbf", one_of("rbf", "linear", "poly", "sigmoid"), "The kernel, as in scikit-learn.")
    gamma: float | str = param(
        "scale",
        POSITIVE | one_of("scale", "auto"),
        'The kernel\'s coefficient, on the scaled rows. "scale" is 1 / their total variance; "auto" is 1 / columns.',
    )
    degree: int = param(3, integer(0), "The polynomial kernel's degree.")
    coef0: float = param(0.0, number("a number", lambda _: True), "The polynomial and sigmoid kernels' constant.")
    scaling: str = param(
        "auto",
        one_of("auto", "none", "standard", "minmax", "relevance", "tfidf"),
        'How columns are scaled. "relevance" weights standardised columns by a small forest\'s importances; '
        '"auto" picks among these by validation on a sample. "tfidf", for counts, weights columns by their rarity '
        "and brings rows to unit length.",
    )
    class_weight: Mapping[Any, float] | str | None = param(
        None, one_of(None, "balanced") | _WEIGHTS, "A factor on the weight of each class's rows."
    )
    probability: bool = param(
        False, BOOLEAN, "Calibrate probabilities on held-out rows. The prediction is then the most probable class."
    )
    tol: float = param(1e-3, POSITIVE, "The solver's stopping tolerance.")
    max_iter: int = param(-1, integer(-1), "The most solver steps for one problem. -1 sets a generous bound.")
    decay: float = param(
        1.0,
        number("a number above 0 and at most 1", lambda value: 0 < value <= 1),
        "Each update multiplies the weight of all earlier rows by this. 1 forgets nothing.",
    )
    on_invalid: str = param(
        "error", one_of("error", "skip"), "Refuse training rows that cannot be used, or leave them out and count them."
    )
    memory_mb: int = param(2048, integer(1), "The working memory of one process, beside the data.")
    random_state: int | None = param(0, integer(0) | one_of(None), "The seed of all sampling. None means 0.")


P = TypeVar("P", bound=Params)


def make_params(cls: type[P], values: Mapping[str, Any]) -> P:
    """Checked parameters, with NumPy's values turned into Python's."""
    rules = {item.name: item.metadata["rule"] for item in fields(cls)}
    for name, value in values.items():
        if name not in rules:
            close = difflib.get_close_matches(name, rules, 1) or [n for n in rules if n.lower() == name.lower()]
            hint = f"did you mean {close[0]}?" if close else f"the parameters are {', '.join(rules)}"
            raise InputError(f"unknown parameter {name!r}: {hint}")
        if not rules[name].accepts(value):
            raise InputError(f"the parameter {name} must be {rules[name].text}, not {value!r}")
    return cls(**{name: _plain(value) for name, value in values.items()})


def param_values(params: Params) -> dict[str, Any]:
    return {item.name: getattr(params, item.name) for item in fields(params)}


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list | tuple | range) else value
