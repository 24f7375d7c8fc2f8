"""scikit-learn's own estimator checks."""

from sklearn.utils.estimator_checks import parametrize_with_checks

from widemargin import KernelSVC, LocalSVC, SupportClusterMachine, TreeSVC

ESTIMATORS = [KernelSVC(), KernelSVC(probability=True), TreeSVC(), LocalSVC(), SupportClusterMachine()]


@parametrize_with_checks(ESTIMATORS)
def test_estimator_check(estimator, check):
    check(estimator)
