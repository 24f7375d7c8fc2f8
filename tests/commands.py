"""Run commands in this process, and make small inputs for them."""

import contextlib
import io
import json

import numpy as np
import pandas as pd
import pytest

from widemargin.cli.main import main
from widemargin.spark import session
from widemargin.spark.inputs import readers, snapshot


def call(*arguments, **options):
    """The exit code, stdout and stderr of a command. ``max_bad=0.5`` is ``--max-bad 0.5``, and True is a bare flag."""
    words = list(map(str, arguments))
    for name, value in options.items():
        words += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        code = main(words)
    return code, out.getvalue(), err.getvalue()


def run(*arguments, code=0, **options):
    """The JSON result."""
    found, out, err = call(*arguments, **options)
    assert found == code, err
    return json.loads(out.splitlines()[-1])


def refused(*arguments, code=2, **options):
    """The one line that says why."""
    found, out, err = call(*arguments, **options)
    assert (found, out) == (code, ""), err
    assert "Traceback" not in err and err.splitlines()[-1].startswith("widemargin: ")
    return err.splitlines()[-1]


@contextlib.contextmanager
def spark_not_asked_for():
    """As in a new process. The tests' own session would otherwise count as asking."""
    with pytest.MonkeyPatch.context() as patch:
        for module in (readers, session, snapshot):
            patch.setattr(module, "is_asked_for", lambda: False)
        yield


def night(number, rows=30, labels=("ant", "bee")):
    """Rows whose label follows from ``x``, and whose ``id`` tells the night."""
    rng = np.random.default_rng(number)
    index = np.arange(rows) % len(labels)
    centres = np.array([4.0 * (ord(label[0]) - ord("a")) for label in labels])
    columns = {"id": 1000 * number + np.arange(rows), "x": centres[index] + rng.uniform(-1, 1, rows)}
    return pd.DataFrame(columns | {"y": rng.normal(size=rows), "label": np.array(labels)[index]})
