"""The rows that a tolerant reading marked as unreadable."""

from collections import Counter
from dataclasses import replace

from widemargin.core.progress import log
from widemargin.files.batches import FAULT
from widemargin.spark.memory_frame import Frame, MemoryFrame

#: A fault quotes the bad value, so there may be one cause for each row.
_MOST_CAUSES = 10


def set_aside(frame: Frame) -> tuple[Frame, dict[str, int]]:
    """The other rows, and how many of these there are for each cause, the commonest first."""
    if FAULT not in frame.columns:
        return frame, {}
    readable: Frame
    if isinstance(frame, MemoryFrame):
        counts = Counter(frame.table[FAULT].drop_null().to_pylist())
        causes = dict(sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:_MOST_CAUSES])
        total = counts.total()
        readable = replace(frame, table=frame.table.filter(frame.table[FAULT].is_null()))
    else:
        faulty, readable = frame.where(frame[FAULT].isNotNull()), frame.where(frame[FAULT].isNull())
        causes = dict(faulty.groupBy(FAULT).count().orderBy("count", FAULT, ascending=[0, 1]).head(_MOST_CAUSES))
        total = faulty.count() if len(causes) == _MOST_CAUSES else sum(causes.values())
    if others := total - sum(causes.values()):
        causes["other faults in reading"] = others
    return readable.drop(FAULT), causes


def without_faults(frame: Frame) -> Frame:
    """The other rows, with a warning if there are any of these."""
    readable, causes = set_aside(frame)
    if causes:
        log.warning(
            "%d rows that cannot be read are left out, such as one with %s", sum(causes.values()), next(iter(causes))
        )
    return readable
