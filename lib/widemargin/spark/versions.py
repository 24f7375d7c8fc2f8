"""One row of a store's history. Its fields are the store's columns."""

import json
import uuid
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

_TEXT, _COUNT, _REAL = pa.string(), pa.int64(), pa.float64()


@dataclass(frozen=True)
class Version:
    """A stored model, or an event without one: then ``version`` is None. docs/store.md describes each field."""

    name: str = field(metadata={"type": _TEXT})
    event: str = field(metadata={"type": _TEXT})
    version: int | None = field(default=None, metadata={"type": _COUNT})
    live_version: int | None = field(default=None, metadata={"type": _COUNT})
    parent_version: int | None = field(default=None, metadata={"type": _COUNT})
    generation: int = field(default=0, metadata={"type": _COUNT})
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex, metadata={"type": _TEXT})
    created: datetime = field(default_factory=lambda: datetime.now(UTC), metadata={"type": pa.timestamp("us", "UTC")})
    reason: str | None = field(default=None, metadata={"type": _TEXT})
    algorithm: str | None = field(default=None, metadata={"type": _TEXT})
    params: dict[str, str] | None = field(default=None, metadata={"type": pa.map_(_TEXT, _TEXT)})
    label: str | None = field(default=None, metadata={"type": _TEXT})
    features: list[str] | None = field(default=None, metadata={"type": pa.list_(_TEXT)})
    classes: list[str] | None = field(default=None, metadata={"type": pa.list_(_TEXT)})
    rows: int | None = field(default=None, metadata={"type": _COUNT})
    new_rows: int | None = field(default=None, metadata={"type": _COUNT})
    size: int | None = field(default=None, metadata={"type": _COUNT})
    converged: bool | None = field(default=None, metadata={"type": pa.bool_()})
    training_accuracy: float | None = field(default=None, metadata={"type": _REAL})
    drift_accuracy: float | None = field(default=None, metadata={"type": _REAL})
    validation_accuracy: float | None = field(default=None, metadata={"type": _REAL})
    source: str | None = field(default=None, metadata={"type": _TEXT})
    source_format: str | None = field(default=None, metadata={"type": _TEXT})
    source_id: str | None = field(default=None, metadata={"type": _TEXT})
    source_version: int | None = field(default=None, metadata={"type": _COUNT})
    source_rows: int | None = field(default=None, metadata={"type": _COUNT})
    seconds: float | None = field(default=None, metadata={"type": _REAL})
    phase_seconds: dict[str, float] | None = field(default=None, metadata={"type": pa.map_(_TEXT, _REAL)})
    summary: dict[str, Any] | None = field(default=None, metadata={"type": _TEXT, "json": True})
    confusion: dict[str, Any] | None = field(default=None, metadata={"type": _TEXT, "json": True})
    pruned: list[int] | None = field(default=None, metadata={"type": pa.list_(_COUNT)})
    model_bytes: int | None = field(default=None, metadata={"type": _COUNT})

    def to_row(self) -> dict[str, Any]:
        row = dict(vars(self))
        return row | {name: json.dumps(row[name], default=str) for name in _JSON if row[name] is not None}

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> "Version":
        maps: dict[str, Any] = {name: dict(row[name]) for name in _MAPS if row[name] is not None}
        return cls(**row | maps | {name: json.loads(row[name]) for name in _JSON if row[name] is not None})


COLUMNS = pa.schema([(item.name, item.metadata["type"]) for item in fields(Version)])
_JSON = [item.name for item in fields(Version) if item.metadata.get("json")]
_MAPS = [item.name for item in COLUMNS if pa.types.is_map(item.type)]


@dataclass(frozen=True)
class History:
    """Everything that a store holds under one name, the oldest first."""

    events: list[Version]

    @property
    def generation(self) -> int:
        return self.events[-1].generation if self.events else 0

    @property
    def versions(self) -> dict[int, Version]:
        """The models that have not been pruned."""
        pruned = {number for event in self.events for number in event.pruned or []}
        return {event.version: event for event in self.events if event.version and event.version not in pruned}

    @property
    def live(self) -> Version | None:
        return self.versions.get(self.events[-1].live_version or 0) if self.events else None

    @property
    def next_version(self) -> int:
        """A number is never used twice, since scored rows carry it."""
        return 1 + max((n for event in self.events for n in [event.version or 0, *(event.pruned or [])]), default=0)
