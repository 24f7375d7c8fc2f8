"""LocalSVC."""

from widemargin.algorithms.local.cells import LocalParams
from widemargin.estimators.base import Classifier


class LocalSVC(Classifier, LocalParams):
    """An exact SVM in each of many overlapping cells: near-exact, in time linear in the rows.

    With ``gamma="scale"`` and the RBF kernel, each cell takes its gamma from its own rows.

    Parameters
    ----------
    {parameters}
    """

    _algorithm = "local"
