"""What a caller wants of an input's columns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field

from widemargin.core.errors import InputError


@dataclass(frozen=True)
class Wanted:
    """Names are matched without regard to letter case, as Spark matches them."""

    #: Columns that must be there.
    required: Sequence[str] = ()
    #: The kinds that a model or a table accepts for a column. Those of other columns are inferred.
    kinds: Mapping[str, Sequence[str]] = field(default_factory=dict)
    _: KW_ONLY
    #: Whether the other columns are used too. If not, their faults do not matter and they may stay text.
    all_columns: bool = True
    #: Whether a row that cannot be read is passed on with its fault, rather than refused.
    tolerant: bool = False
    #: Whether columns without any value are kept, as text. Their true kind cannot be told.
    keep_empty: bool = True
    #: The base and width that LIBSVM rows had before.
    base: int | None = None
    width: int | None = None
    #: Whether LIBSVM entries beyond that width are dropped, rather than faults.
    trim: bool = False

    def spelling(self, found: Iterable[str]) -> dict[str, str]:
        """For each column of an input, the name by which the caller knows it."""
        known = {name.lower(): name for name in [*self.kinds, *self.required]}
        return {name: known.get(name.strip().lower(), name) for name in found}

    def check(self, found: Sequence[str], where: str) -> None:
        """Refuse an input that lacks a required column."""
        present = set(self.spelling(found).values())
        if missing := [name for name in self.required if name not in present]:
            raise InputError(f"{where} has no column {_listed(missing)}: its columns are {_listed(found)}")


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 12} more" if len(names) > 12 else ""
    return ", ".join(repr(name[:40]) for name in names[:12]) + more or "none"
