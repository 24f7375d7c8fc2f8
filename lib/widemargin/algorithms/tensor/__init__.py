"""TensorSVC: a non-negative factorisation whose factors are shaped by a classifier's margin.

With unit, non-negative columns in each feature mode's factor Uₖ, components B made of them by a fixed 0/1 core, and a
non-negative code uᵢ for each sample:

    F = γ Σ ‖xᵢ − Buᵢ‖² + Σ ηₖ‖Uₖ‖₁ + λ‖W‖² + Σ max(0, 1 − yᵢ(w'uᵢ + b))²

The driver descends F on a bounded sample. After the survey, ``passes`` passes correct the factors, and the final
classifier takes one or two more if it has a kernel, or a few if it is linear. Executors compute codes and sums. The
driver holds the sample, the factors, and for a kernel the codes that are near a margin.
"""

from widemargin.algorithms.contract import Algorithm
from widemargin.algorithms.tensor.form import non_negative_scaler
from widemargin.algorithms.tensor.machine import fit, update
from widemargin.algorithms.tensor.params import TensorParams

ALGORITHM = Algorithm(TensorParams, fit, update, sample_rows=10_000, scaler=non_negative_scaler)
