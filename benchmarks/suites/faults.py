"""Faults.

A command runs as its own process and meets a fault. Then the store must open, and a rerun must give the rows and the
scores of an undisturbed run. A driver is killed, with its JVM, at a seeded moment within one of its phases; in every
other story it works on Spark, and in the rest as it does by default. The full disk is a small tmpfs, which needs the
right to mount one.
"""

import os
import random
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
from sklearn.datasets import make_classification

from benchmarks.harness import WIDEMARGIN, Folder, Row
from tests.commands import call, run
from widemargin.spark.session import session
from widemargin.spark.store import Store

ORDER = 91
# Jobs this short are over before the optimising compiler repays its work.
_JAVA = "-XX:+UseParallelGC -XX:TieredStopAtLevel=1"
#: The phases in which a driver may be killed, and about how many seconds each lasts.
_PHASES = {
    "ingest": [("reading", 2), ("appending", 3), ("appending", 3), ("logging", 2)],
    "train": [("reading", 0.5), ("storing", 0.1), ("storing", 0.1)],
    "update": [("loading the model", 0.3), ("storing", 0.05), ("storing", 0.05)],
}
_ON_SPARK = ["--master", "local[2]"]


class Story:
    """The files, table and store of one run of ingest, train, ingest and update."""

    def __init__(self, folder: Path, rows: int = 1_000, store: Path | None = None) -> None:
        self.spark = session(settings={"spark.driver.extraJavaOptions": _JAVA})
        self.folder, self.store = folder, store or folder / "models"
        self.X, y = make_classification(rows, 6, n_informative=4, n_classes=3, random_state=0)
        folder.mkdir(exist_ok=True)
        for night, part in enumerate(np.array_split(np.arange(rows), 2)):
            pd.DataFrame(self.X[part]).add_prefix("x").assign(label=y[part]).to_csv(
                folder / f"{night}.csv", index=False
            )

    def words(self, step: str, night: int = 0) -> list[str]:
        model, table = ["--store", self.store, "--name", "m"], self.folder / "rows"
        options = {
            "ingest": ["--input", self.folder / f"{night}.csv", "--table", table],
            "train": ["--input", table, "--algorithm", "scm", "--set", "n_components=100", *model],
            "update": model,
        }
        return [step, *map(str, options[step])]

    def opens(self) -> bool:
        store = Store(self.spark, str(self.store))
        return all(store.model(record).rows == record.rows for record in store.history("m").versions.values())

    def agrees_with(self, other: "Story") -> bool:
        ours, theirs = (Store(self.spark, str(story.store)).load("m")[1] for story in (self, other))
        rows = self.spark.read.format("delta").load(str(self.folder / "rows")).count()
        X = self.X[:500]
        return rows == ours.rows == theirs.rows and np.allclose(ours.scores(X), theirs.scores(X), atol=0.02)


def disturbed(words: list[str], phase: str, delay: float, fault: Callable[[psutil.Process], Any]) -> int:
    """Run a command, apply the fault to it some time into a phase, and return its exit code."""
    job = [*WIDEMARGIN, "--driver-java-options", _JAVA, *words]
    with subprocess.Popen(
        job, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as child:
        assert child.stderr is not None
        if not any(line.rstrip().endswith(phase) for line in child.stderr):
            raise RuntimeError(f"{words} ended before its phase {phase}")
        time.sleep(delay)
        with suppress(ProcessLookupError, psutil.NoSuchProcess):
            fault(psutil.Process(child.pid))
        child.stderr.read()
        return child.wait()


def _row(fault: str, codes: list[int], opens: bool, agrees: bool) -> Row:
    verdicts = {"Store opens": opens, "Same model": agrees}
    return {"Fault": fault, "Exit codes": str(codes)[1:-1]} | {
        key: "yes" if ok else "NO" for key, ok in verdicts.items()
    }


def _undisturbed(folder: Path, steps: int, rows: int = 1_000) -> Story:
    story = Story(folder, rows)
    for step in [("ingest", 0), ("train", 0), ("ingest", 1), ("update", 1)][:steps]:
        run(*story.words(*step))
    return story


def killed_drivers(_: Folder) -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        expected = _undisturbed(Path(folder, "undisturbed"), 4)
        return [_killed_story(seed, Story(Path(folder, str(seed))), expected) for seed in range(8)]


def _killed_story(seed: int, story: Story, expected: Story) -> Row:
    rng, moments, codes, opens = random.Random(seed), [], [], True
    for step, night in [("ingest", 0), ("train", 0), ("ingest", 1), ("update", 1)]:
        if (step, night) != ("ingest", seed // 2 % 2):  # in turn, the ingest that makes the table and a later one
            phase, seconds = rng.choice(_PHASES[step])
            delay, words = round(rng.uniform(0, seconds), 2), _ON_SPARK * (seed % 2) + story.words(step, night)
            codes.append(disturbed(words, phase, delay, lambda process: os.killpg(process.pid, signal.SIGKILL)))
            moments.append(f"`{step}` {delay} s into {phase}")
            opens &= story.opens()
        run(*story.words(step, night))
    return _row(f"driver killed: {'; '.join(moments)}", codes, opens, story.agrees_with(expected))


def _kill_an_executor(driver: psutil.Process) -> None:
    children = driver.children(recursive=True)
    next(child for child in children if "CoarseGrainedExecutorBackend" in " ".join(child.cmdline())).kill()


def killed_executor(_: Folder) -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        story = _undisturbed(Path(folder, "a"), 1, 60_000)
        code = disturbed(
            ["--master", "local-cluster[2,1,1024]", *story.words("train")], "scaling", 0, _kill_an_executor
        )
        agrees = story.agrees_with(_undisturbed(Path(folder, "b"), 2, 60_000))
        return [_row("one of two executors killed in mid-fit; no rerun", [code], story.opens(), agrees)]


def cancelled_fit(_: Folder) -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        story = _undisturbed(Path(folder, "a"), 1, 60_000)
        code = disturbed(
            _ON_SPARK + story.words("train"), "reading", 0.5, lambda process: os.killpg(process.pid, signal.SIGINT)
        )
        opens = story.opens()
        run(*story.words("train"))
        return [_row("Ctrl-C in mid-fit", [code], opens, story.agrees_with(_undisturbed(Path(folder, "b"), 2, 60_000)))]


def full_disk(_: Folder) -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        (disk := Path(folder, "disk")).mkdir()
        if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", disk], check=False).returncode:
            return [{"Fault": "full disk: not run, since a tmpfs could not be mounted"}]
        try:
            story, codes, opens = Story(Path(folder, "a"), store=disk / "models"), [], True
            for night, step in enumerate(["train", "update"]):
                run(*story.words("ingest", night))
                for free in range(0, 2**20, 32_768):  # so that it fails at each file in turn, until there is room
                    (disk / "ballast").unlink(missing_ok=True)
                    (disk / "ballast").write_bytes(bytes(psutil.disk_usage(str(disk)).free - free))
                    codes.append(call(*story.words(step))[0])
                    opens &= story.opens()
                    if codes[-1] == 0:
                        break
            agrees = story.agrees_with(_undisturbed(Path(folder, "b"), 4))
        finally:
            subprocess.run(["umount", "--lazy", disk], check=True)
    return [_row("the store's disk full in `train` and `update`, with more room each time", codes, opens, agrees)]


CASES = {
    "drivers": killed_drivers,
    "executor": killed_executor,
    "cancel": cancelled_fit,
    "disk": full_disk,
}
