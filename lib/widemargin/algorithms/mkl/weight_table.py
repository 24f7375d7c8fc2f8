"""A model's kernel weights as a long table."""

import numpy as np
import pyarrow as pa

from widemargin.algorithms.mkl.machine import MKLMachine
from widemargin.algorithms.model import Model


def weight_table(model: Model) -> pa.Table:
    """One row for each class, cluster and kernel: ``label``, ``cluster``, ``cluster_share``, ``kernel``, ``weight``."""
    machine = model.machine
    assert isinstance(machine, MKLMachine)
    weights = machine.class_weights
    learnt, cluster, kernel = np.indices(weights.shape).reshape(3, -1)
    columns = {
        "label": model.labels[model.classes.learnt[learnt]],
        "cluster": cluster,
        "cluster_share": machine.cluster_shares[cluster],
        "kernel": np.array(machine.kernels.names)[kernel],
        "weight": weights.ravel(),
    }
    return pa.table(columns)
