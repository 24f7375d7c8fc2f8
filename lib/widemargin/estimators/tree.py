"""TreeSVC."""

from sklearn.utils.validation import check_is_fitted

from widemargin.algorithms.tree import TreeMachine, TreeParams
from widemargin.estimators.base import Classifier


class TreeSVC(Classifier, TreeParams):
    """A binary tree of exact SVMs, which evaluates only the nodes on a row's path.

    Parameters
    ----------
    {parameters}
    """

    _algorithm = "tree"

    def describe(self) -> str:
        """The tree as indented text, with each node's count of support vectors."""
        check_is_fitted(self)
        assert isinstance(self.model_.machine, TreeMachine)
        return self.model_.machine.describe(self.classes_[self.model_.classes.learnt].tolist())
