"""The pyspark.ml front: an Estimator and a Model for each method, with Params derived from its dataclass."""

from collections.abc import Mapping
from dataclasses import fields, replace
from functools import partial
from typing import Any, ClassVar, Self

from pyspark import ml
from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.util import DefaultParamsReadable, MLReadable, MLWritable
from pyspark.sql import DataFrame, SparkSession

from widemargin.algorithms.model import Model
from widemargin.algorithms.params import make_params
from widemargin.algorithms.registry import ESTIMATORS, algorithm
from widemargin.core.errors import InputError
from widemargin.report import Report, make_report
from widemargin.spark import scoring, training
from widemargin.spark.evaluation import evaluate
from widemargin.spark.ml_files import ModelReader, Writer
from widemargin.tables.layout import array_layout


def _name(value: Any) -> str | None:
    return value if value is None else TypeConverters.toString(value)


def _names(value: Any) -> str | list[str] | None:
    return value if isinstance(value, str | None) else TypeConverters.toListString(value)


#: Each column Param's default and meaning.
_COLUMNS = {
    "featuresCol": (None, 'A column or a list of them. By default "features" or, without one, all other columns.'),
    "labelCol": ("label", "The label column: strings, booleans or whole numbers."),
    "weightCol": (None, "The column of row weights, if any."),
    "predictionCol": ("prediction", "The output for the label as a double or, if it is not a number, its index."),
    "predictedLabelCol": ("predictedLabel", "The output for the label in its own type."),
    "rawPredictionCol": ("rawPrediction", "The output for the scores, a Vector in the order of classes."),
    "probabilityCol": ("probability", "The output for the probabilities, if probability is true."),
    "unusableCol": ("", 'The output for why a row was not scored, if on_invalid is "skip".'),
}
_OWN_COLUMNS = {"tensor": {"codesCol": ("", "The output for each row's code, a Vector.")}}


class _Stage(Params, MLWritable):
    """What an estimator and its model share. An output whose column name is empty is left out."""

    _algorithm: ClassVar[str]
    _defaults: ClassVar[dict[str, Any]]

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self._setDefault(**self._defaults)
        self.setParams(**params)

    def setParams(self, **params: Any) -> Self:
        """Set parameters by name."""
        unknown = {name: value for name, value in params.items() if name not in self._defaults}
        make_params(algorithm(self._algorithm).params, unknown)  # it names the nearest parameter
        return self._set(**params)

    def _settings(self) -> dict[str, Any]:
        return {item.name: self.getOrDefault(item.name) for item in fields(algorithm(self._algorithm).params)}

    def _features(self) -> list[str] | None:
        names = self.getOrDefault("featuresCol")
        return [names] if isinstance(names, str) else names and list(dict.fromkeys(names))


class ClassifierModel(_Stage, ml.Model, MLReadable):
    """A fitted classifier. ``transform`` adds its outputs to a DataFrame, which may be a stream."""

    #: The model itself, as the Delta store and ``widemargin.mlflow`` take it.
    model_: Model

    @classmethod
    def fromLocal(cls, fitted: Any) -> Self:
        """From a fitted scikit-learn estimator. One fitted to an array reads the column "features"."""
        model: Model = getattr(fitted, "model_", fitted)
        if model.algorithm != cls._algorithm:
            raise InputError(f"{cls.__name__} cannot hold a fitted {ESTIMATORS[model.algorithm]}")
        layout = model.layout or array_layout(model.scaler.width)
        wrapped = cls(**model.settings, labelCol=layout.label or "label", weightCol=layout.weight)
        wrapped.model_ = replace(model, layout=layout)
        return wrapped

    def toLocal(self) -> Any:
        """The same model as a fitted scikit-learn estimator, which needs no Spark."""
        from widemargin.estimators import from_model  # scikit-learn is slow to import

        return from_model(self._bound())

    @property
    def classes(self) -> list[Any]:
        """The labels, in the order of the scores. An update only appends to them."""
        return self.model_.labels.tolist()

    @property
    def numClasses(self) -> int:
        return len(self.model_.labels)

    @property
    def summary(self) -> dict[str, Any]:
        """The model's size, what was chosen for it, the columns left out, and whether it converged."""
        return self.model_.summary()

    def update(self, dataset: DataFrame) -> Self:
        """A new model that has also learnt from these rows, which may hold new classes, one class or nothing."""
        updated = self.copy()
        updated.model_ = training.update(self._bound(), dataset)
        return updated

    def report(self, dataset: DataFrame | None = None) -> Report:
        """A page about the model, with its accuracy on ``dataset`` if that is given. A notebook shows it in place."""
        model = self._bound()
        return make_report(
            model, None if dataset is None else evaluate(model, dataset, self.getOrDefault("on_invalid"))
        )

    def _repr_html_(self) -> str:
        return self.report().body

    def write(self) -> Writer:
        return Writer(self, self.model_)

    @classmethod
    def read(cls) -> ModelReader:
        return ModelReader(cls)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        chosen = {name.removesuffix("Col"): self.getOrDefault(name) for name in self._defaults if name.endswith("Col")}
        outputs = {output: name for output, name in chosen.items() if name}
        return scoring.score(self._bound(), dataset, outputs, self.getOrDefault("on_invalid"))

    def _bound(self) -> Model:
        """The model, reading the columns that the Params name now."""
        layout = self.model_.layout
        names = self._features() or layout.names
        if len(names) != len(layout.names):
            raise InputError(f"featuresCol names {len(names)} columns, and the model was fitted to {layout.names}")
        if set(names) != set(layout.names):
            layout = replace(
                layout, columns=[replace(column, name=name) for column, name in zip(layout.columns, names)]
            )
        label, weight = self.getOrDefault("labelCol"), self.getOrDefault("weightCol") or None
        return replace(self.model_, layout=replace(layout, label=label, weight=weight))


class Classifier(_Stage, ml.Estimator, DefaultParamsReadable):
    """Takes the parameters of the scikit-learn estimator of the same name, and the names of columns."""

    _model: ClassVar[type[ClassifierModel]]

    def write(self) -> Writer:
        return Writer(self, None)

    def _fit(self, dataset: DataFrame) -> ClassifierModel:
        features = self._features()
        if features is None and "features" in dataset.columns:
            features = ["features"]
        label, weight = self.getOrDefault("labelCol"), self.getOrDefault("weightCol") or None
        fitted = self._model()._resetUid(self.uid)
        fitted.model_ = training.fit(self._algorithm, dataset, self._settings(), label, features, weight)
        return self._copyValues(fitted)


def fit_auto(
    dataset: DataFrame,
    *,
    labelCol: str = "label",
    featuresCol: str | list[str] | None = None,
    weightCol: str | None = None,
    time_budget: float | None = None,
    **params: Any,
) -> ClassifierModel:
    """Choose a method, its scaling, gamma and C, and fit it. See :func:`widemargin.fit_auto`."""
    if featuresCol is None and "features" in dataset.columns:
        featuresCol = "features"
    features = [featuresCol] if isinstance(featuresCol, str) else featuresCol
    model = training.fit("auto", dataset, params, labelCol, features, weightCol, time_budget=time_budget)
    return globals()[f"{ESTIMATORS[model.algorithm]}Model"].fromLocal(model)


def _kernel_weights(self: ClassifierModel) -> DataFrame:
    """One row for each label, cluster and kernel, with the cluster's share of the rows and the kernel's weight."""
    from widemargin.algorithms.mkl.weight_table import weight_table

    return SparkSession.active().createDataFrame(weight_table(self.model_))


_OWN_MEMBERS = {"mkl": {"kernelWeights": property(_kernel_weights)}}


def _checked(method: str, name: str, value: Any) -> Any:
    """The value in Python's own types, which Spark saves as JSON."""
    return getattr(make_params(algorithm(method).params, {name: value}), name)


def _accessors(name: str) -> Mapping[str, Any]:
    def getter(self: _Stage) -> Any:
        return self.getOrDefault(name)

    def setter(self: _Stage, value: Any) -> _Stage:
        return self.setParams(**{name: value})

    suffix = "".join(word[0].upper() + word[1:] for word in name.split("_"))
    return {f"get{suffix}": getter, f"set{suffix}": setter}


def _derive(method: str) -> dict[str, type]:
    """A method's estimator and model, by name."""
    declared: dict[str, tuple[Any, str, Any]] = {
        name: (default, doc, _names if name == "featuresCol" else _name)
        for name, (default, doc) in (_COLUMNS | _OWN_COLUMNS.get(method, {})).items()
    }
    for item in fields(algorithm(method).params):
        doc = f"{item.metadata['doc']} It is {item.metadata['rule'].text}."
        declared[item.name] = (item.default, doc, partial(_checked, method, item.name))
    members: dict[str, Any] = {"__module__": __name__, "_algorithm": method, "_defaults": {}}
    for name, (default, doc, converter) in declared.items():
        members["_defaults"][name] = default
        members |= {name: Param(Params._dummy(), name, doc, converter), **_accessors(name)}
    name = ESTIMATORS[method]
    own = {"__doc__": ClassifierModel.__doc__, **_OWN_MEMBERS.get(method, {})}
    model = type(f"{name}Model", (ClassifierModel,), members | own)
    estimator = type(name, (Classifier,), members | {"__doc__": Classifier.__doc__, "_model": model})
    return {name: estimator, model.__name__: model}


for _method in ESTIMATORS:
    globals().update(_derive(_method))
