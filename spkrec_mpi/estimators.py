"""The kernel machines as scikit-learn estimators. `docs/estimators.md` explains each parameter."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from scipy.sparse import csc_array
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state, check_scalar
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from spkrec_mpi.arrays import Array
from spkrec_mpi.models import klr, svm
from spkrec_mpi.models.kernels import Expansion, Kernel, KernelFunction, Precomputed, check_size
from spkrec_mpi.models.machines import Machine
from spkrec_mpi.models.multiclass import Contests
from spkrec_mpi.scoring.calibration import Isotonic, Sigmoid, fit_isotonic, fit_sigmoid

__all__ = ["KLR", "SVM", "SVR", "SparseKLR"]

FLOATS = [np.float64, np.float32]
CHOICES = {
    "kernel": ("linear", "poly", "rbf", "sigmoid", "precomputed"),
    "multiclass": ("ovo", "ovr", "tree"),
    "coupling": ("price", "hastie"),
    "probability": (False, True, "sigmoid", "isotonic"),
    "selection": ("forward", "fvs"),
}
LEAST = {  # each number's type, its bound, and whether it may equal that
    "C": (Real, 0, False),
    "gamma": (Real, 0, False),
    "degree": (Integral, 1, True),
    "coef0": (Real, -np.inf, False),
    "epsilon": (Real, 0, True),
    "tol": (Real, 0, True),
    "cache_size": (Real, 0, False),
    "max_iter": (Integral, 1, True),
    "max_functions": (Integral, 1, True),
}


@dataclass(eq=False, repr=False, kw_only=True)
class _KernelEstimator(BaseEstimator):  # type: ignore[misc]
    C: float = 1.0
    kernel: Any = "rbf"
    gamma: Any = "scale"
    degree: int = 3
    coef0: float = 0.0
    cache_size: float = 400

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    def _check_parameters(self) -> None:
        for name, value in vars(self).items():
            if name in CHOICES and value not in CHOICES[name]:
                raise ValueError(f"{name} must be one of {CHOICES[name]}, not {value!r}")
            if name in LEAST and (name, value) not in [("gamma", "scale"), ("gamma", "auto")]:
                kind, least, closed = LEAST[name]
                ends = "left" if closed else "neither"
                check_scalar(value, name, kind, min_val=least, include_boundaries=ends)
                if not np.isfinite(value):
                    raise ValueError(f"{name} must be finite")

    def _training_kernel(self, X: Array) -> Kernel:
        budget = int(self.cache_size * 2**20)
        if self.kernel == "precomputed":
            if X.shape[0] != X.shape[1]:
                raise ValueError(f"a precomputed kernel must be square, not of shape {X.shape}")
            check_size(X)
            return Precomputed(np.ascontiguousarray(X, np.float32), budget)
        spread = (X.var(dtype=float) or 1) if self.gamma == "scale" else 1
        gamma = 1 / (X.shape[1] * spread) if isinstance(self.gamma, str) else self.gamma
        self._function = KernelFunction(self.kernel, float(gamma), int(self.degree), self.coef0)
        # The bias makes up for it, and an offset would drown the samples' differences in rounding.
        self._origin = X.mean(0, float) if self.kernel == "linear" else None
        single = X.dtype == np.float32 and self._function.suits_float32(X, X[:1])
        return self._function.matrix(self._prepared(X, single), budget)

    def _prepared(self, X: Array, single: bool) -> Array:
        X = X.astype(np.float32 if single else float, copy=False)
        return X if self._origin is None else X - self._origin

    def _keep(self, X: Array, machines: Sequence[Expansion]) -> None:
        if failed := sum(not one.converged for one in machines):
            message = f"{failed} of the {len(machines)} machines of {self} did not converge; "
            warnings.warn(message + "scale the data or lower C", ConvergenceWarning, stacklevel=3)
        counts = [len(one.indices) for one in machines]
        indices, coefficients, biases, _, steps = zip(*machines, strict=True)
        self.support_, rows = np.unique(np.concatenate(indices), return_inverse=True)
        self.support_vectors_ = X[:0] if self.kernel == "precomputed" else X[self.support_]
        self.n_functions_, self.n_iter_ = float(np.mean(counts)), max(*steps, 1)
        self.intercept_ = np.array(biases)
        table = csc_array(
            (np.concatenate(coefficients), rows, np.cumsum([0, *counts])),
            (len(self.support_), len(machines)),
        )
        # One-versus-one among many classes leaves most of the table empty.
        self.dual_coef_ = table.T.toarray() if 50 * table.nnz >= np.prod(table.shape) else table.T

    def _outputs(self, X: Array) -> Array:
        """[points, machines]"""
        if not len(self.support_):
            return np.tile(self.intercept_, (len(X), 1))
        if self.kernel == "precomputed":
            return X[:, self.support_] @ self.dual_coef_.T + self.intercept_
        single = (
            X.dtype == np.float32
            and abs(self.dual_coef_).max() < 100  # larger ones cancel, and leave their rounding
            and self._function.suits_float32(self.support_vectors_, X)
        )
        X, vectors = (self._prepared(rows, single) for rows in (X, self.support_vectors_))
        coefficients = self.dual_coef_.T.astype(X.dtype)
        return self._function.against(vectors).sums(X, coefficients, outputs=True) + self.intercept_

    def _checked(self, X: Any) -> Array:
        check_is_fitted(self)
        return validate_data(self, X, dtype=FLOATS, reset=False)


@dataclass(eq=False, repr=False, kw_only=True)
class _Classifier(ClassifierMixin, _KernelEstimator):  # type: ignore[misc]
    class_weight: Any = None
    multiclass: Any = "ovo"
    coupling: Any = "price"

    def fit(self, X: Any, y: Any) -> Self:
        self._check_parameters()
        X, y = validate_data(self, X, y, dtype=FLOATS)
        check_classification_targets(y)
        self.classes_, classes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("a classifier needs at least two classes, but y has only one class")
        weights = np.ones(len(y))
        if self.class_weight is not None:
            weights *= compute_sample_weight(self.class_weight, y)
        if not ((weights > 0) & np.isfinite(weights)).all():
            raise ValueError("every class_weight must be positive and finite")
        kernel = self._training_kernel(X)
        self._contests = Contests.of(self.multiclass, kernel, classes)
        machines, self._calibrations, seed = [], [], self._seed()
        for number, sides in enumerate(self._contests.sides):
            members, random = np.flatnonzero(sides[classes]), np.random.default_rng([seed, number])
            own = kernel if len(members) == len(X) else kernel.subset(members)
            problem = own, sides[classes[members]] > 0, weights[members], random
            fit = self._machine().fit(*problem)
            machines.append(fit._replace(indices=members[fit.indices]))
            self._calibrations += self._calibrate(*problem)
        self._keep(X, machines)
        return self

    def decision_function(self, X: Any) -> Array:
        """Log-odds for two classes and log-posteriors for more; margins for a plain SVM."""
        X = self._checked(X)
        rows = max(2**24 // len(self.classes_) ** 2, 1)
        return np.concatenate([self._decide(X[at : at + rows]) for at in range(0, len(X), rows)])

    def predict(self, X: Any) -> Array:
        merits = self.decision_function(X)
        return self.classes_[merits.argmax(1) if merits.ndim > 1 else (merits > 0).astype(int)]

    @available_if(lambda self: getattr(self, "probability", True))  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Array:
        merits = self.decision_function(X)
        return (
            merits if merits.ndim > 1 else self._contests.log_posteriors(merits[:, None], "price")
        )

    @available_if(lambda self: getattr(self, "probability", True))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Array:
        return np.exp(self.predict_log_proba(X))

    def _decide(self, X: Array) -> Array:
        outputs = self._outputs(X)
        for column, calibration in enumerate(self._calibrations):
            outputs[:, column] = calibration(outputs[:, column])
        if len(self.classes_) == 2:
            return outputs[:, 0]
        if hasattr(self, "predict_proba"):
            return self._contests.log_posteriors(outputs, self.coupling)
        return self._contests.merits(outputs)

    def _machine(self) -> Machine:
        raise NotImplementedError

    def _seed(self) -> int:
        return 0

    def _calibrate(
        self, kernel: Kernel, labels: Array, weights: Array, random: np.random.Generator
    ) -> list[Sigmoid | Isotonic]:
        """One for the machine, or none where its outputs are left as they are."""
        if not (probability := getattr(self, "probability", False)):
            return []
        outputs = self._machine().held_out_outputs(kernel, labels, weights, random)
        if probability == "isotonic":
            return [fit_isotonic(outputs, labels, weights)]
        return [fit_sigmoid(outputs, labels, weights)]


@dataclass(eq=False, repr=False, kw_only=True)
class SVM(_Classifier):
    """Support vector classification."""

    probability: Any = False
    tol: float = svm.TOLERANCE
    max_iter: int = svm.MOST_STEPS

    def _machine(self) -> Machine:
        return Machine("svm", self.C, self.tol, self.max_iter)


@dataclass(eq=False, repr=False, kw_only=True)
class KLR(_Classifier):
    """Kernel logistic regression with a function at every sample."""

    tol: float = klr.TOLERANCE
    max_iter: int = klr.MOST_STEPS

    def _machine(self) -> Machine:
        return Machine("klr", self.C, self.tol, self.max_iter)


@dataclass(eq=False, repr=False, kw_only=True)
class SparseKLR(_Classifier):
    """Kernel logistic regression with functions at a few chosen samples."""

    selection: Any = "forward"
    max_functions: int = 1000
    tol: float = 1e-4
    random_state: Any = 0

    def _machine(self) -> Machine:
        kind: Any = "sklr" if self.selection == "forward" else "fvs"
        return Machine(kind, self.C, self.tol, self.max_functions)

    def _seed(self) -> int:
        return check_random_state(self.random_state).randint(2**31)


@dataclass(eq=False, repr=False, kw_only=True)
class SVR(RegressorMixin, _KernelEstimator):  # type: ignore[misc]
    """Support vector regression, which ignores errors within `epsilon`."""

    epsilon: float = 0.1
    tol: float = svm.TOLERANCE
    max_iter: int = svm.MOST_STEPS

    def fit(self, X: Any, y: Any) -> Self:
        self._check_parameters()
        X, y = validate_data(self, X, y, dtype=FLOATS, y_numeric=True)
        kernel, costs = self._training_kernel(X), np.full(len(y), float(self.C))
        self._keep(
            X, [svm.regress(kernel, y.astype(float), costs, self.epsilon, self.tol, self.max_iter)]
        )
        return self

    def predict(self, X: Any) -> Array:
        return self._outputs(self._checked(X))[:, 0]
