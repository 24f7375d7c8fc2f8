"""TensorSVC's parameters."""

from dataclasses import dataclass

from widemargin.algorithms.params import NON_NEGATIVE, Params, Rule, integer, one_of, param, penalty


def _list_of(item: Rule, text: str) -> Rule:
    def accepts(value: object) -> bool:
        return isinstance(value, list | tuple) and len(value) > 0 and all(map(item.accepts, value))

    return Rule(f"a list of {text}", accepts)


_SIZES = _list_of(integer(1), "positive integers")
_NAMES = _list_of(Rule("a name", lambda value: isinstance(value, str)), "column names")


@dataclass(kw_only=True, eq=False, repr=False)
class TensorParams(Params):
    C: float = penalty(10.0)
    rank: int | list[int] | str = param(
        "auto",
        integer(1) | _SIZES | one_of("auto"),
        "The length of a code, or a list of each feature mode's rank and then that length. "
        '"auto" is 32, or the number of values in a sample if that is smaller.',
    )
    shape: list[int] | None = param(
        None,
        _SIZES | one_of(None),
        "A sample's shape, which a row holds in C order. None takes it from the input: a flat row has one mode.",
    )
    views: list[int] | list[str] | None = param(
        None,
        _SIZES | _NAMES | one_of(None),
        "Treat a sample as the outer product of these views: widths that add up to a row's, or a table's columns.",
    )
    supervision: float | str = param(
        "auto",
        NON_NEGATIVE | one_of("auto"),
        'How strongly the margin shapes the factors. 0 ignores the labels; "auto" picks on held-out rows.',
    )
    training_codes: str = param(
        "projected",
        one_of("projected", "free"),
        'While the factors are learnt, a code is either its sample\'s projection, as at scoring time, or "free" to '
        "move toward its label.",
    )
    sparsity: float | list[float] = param(
        0.0,
        NON_NEGATIVE | _list_of(NON_NEGATIVE, "such numbers"),
        "The L1 penalty on the factors, or one for each feature mode, in units of relative squared error.",
    )
    exact_rows: int = param(
        80_000,
        integer(1),
        "The most rows whose codes get the exact SVM. More get a LocalSVC, whose time is linear in the rows.",
    )
    sweeps: int = param(200, integer(1), "The most sweeps of each run of alternating updates.")
    steps: int = param(60, integer(1), "The most quasi-Newton steps by which the margin shapes the factors.")
    passes: int = param(
        2,
        integer(0),
        "Passes over all rows that correct the factors, when the driver's sample does not hold them all. "
        "The last only checks the one before, so 0 and 1 correct nothing.",
    )
