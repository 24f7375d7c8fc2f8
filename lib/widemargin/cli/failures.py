"""Any failure as one line and an exit code."""

import re
from enum import IntEnum

from widemargin.core.errors import ConflictError, WidemarginError


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    BAD_INPUT = 2
    REJECTED = 3  # stored, but the validation gate kept it from going live
    CONFLICT = 4  # another run committed first
    INTERRUPTED = 130


_EXTRAS = {
    **dict.fromkeys(["pyspark", "delta", "pandas", "duckdb"], "spark"),
    **dict.fromkeys(["skimage", "PIL"], "images"),
}
#: Causes that lie deep in a JVM's stack trace, and what to say about each.
_BURIED = {
    r"No space left on device|Disk quota exceeded": "a disk is full; nothing was half-written, so free space and rerun",
    r"OutOfMemoryError": "Spark ran out of memory: put --driver-memory 8g or --executor-memory 8g before the command",
    r"No module named '(\w+)": "the executors' Python lacks {0}: install it there, or set spark.pyspark.python",
    r"Py4J(Network)?Error|ConnectionRe(fused|set)Error|EOFError|Answer from Java side is empty": (
        "Spark's JVM has stopped, most likely for lack of memory: put --driver-memory 8g before the command"
    ),
}
_WRAPPER = re.compile("Py4JJavaError|PythonException")


def explain(error: BaseException) -> tuple[str, Exit]:
    if _was_interrupted(error):
        return "interrupted", Exit.INTERRUPTED
    if isinstance(error, WidemarginError):
        code = Exit.BAD_INPUT if isinstance(error, ValueError | MemoryError) else Exit.FAILED
        return str(error), Exit.CONFLICT if isinstance(error, ConflictError) else code
    if isinstance(error, ModuleNotFoundError) and (extra := _EXTRAS.get((error.name or "").partition(".")[0])):
        return f"{error.name} is not installed: install widemargin with its extra [{extra}]", Exit.FAILED
    text = f"{type(error).__name__}: {error}".replace(". Detail: Python exception: ", "\n")  # as Arrow wraps ours
    if ours := re.search(r"widemargin\.core\.errors\.\w+: (.*)", text):  # raised on an executor
        return ours[1], Exit.BAD_INPUT
    for pattern, message in _BURIED.items():
        if found := re.search(pattern, text):
            return message.format(*found.groups()), Exit.FAILED
    # The outermost exception says what failed, and the innermost why.
    causes = re.findall(r"(?m)^\s*(?:: |Caused by: )?([\w.$]+(?:Error|Exception): .+)", text) or text.splitlines()[:1]
    said = dict.fromkeys([next((c for c in causes if not _WRAPPER.match(c)), causes[0]), causes[-1]])
    return f"{'; '.join(cause[:400] for cause in said)} (--verbose shows more)", Exit.FAILED


def _was_interrupted(error: BaseException | None) -> bool:
    """Spark answers Ctrl-C by cancelling its job, and then reports that as the error."""
    return error is not None and (isinstance(error, KeyboardInterrupt) or _was_interrupted(error.__context__))
