"""One statistic of a labelling of the units, and its p-value under random rotation.

The statistic is a Bayes factor for "some feature is higher in the cases", averaged over features,
each with a moderated variance. Nothing in it but the contrast depends on the labels. If the units'
features are normal, with any covariance, and the condition has no effect, that contrast is as
likely to point in any direction: which gives a p-value with no permutation floor (Langsrud 2005).
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special
from scipy.special import logsumexp

from ..stats import Floats
from .units import UnitModel


@dataclass(frozen=True)
class _Kind:
    """What is believed of a kind of feature before the data are seen."""

    #: The weights of its rising and of its falling in the cases.
    weights: tuple[float, float]
    #: A feature's variance is averaged with that of its kind, which counts as this many samples.
    n_samples: int = 8
    #: Donors typically differ by at most this, in standard deviations of a cell. An effect on most
    #: features of a kind would otherwise pass for their variance.
    donor_sd: float = np.inf
    #: Whether it has its own ratio of variance between and within samples.
    is_reweighted: bool = True


KINDS = {
    "tail": _Kind((0.38, 0.04)),
    "far": _Kind((0.17, 0.02)),
    "mean": _Kind((0.17, 0), donor_sd=0.5),  # Each score comes with its opposite.
    "gene axes": _Kind((0.03, 0.03), is_reweighted=False),
    "genes": _Kind((0.08, 0.08), n_samples=2, donor_sd=0.1, is_reweighted=False),
}
# The prior variance of an effect, in squared standard errors.
_EFFECT_VARIANCE = 30
_ROTATIONS = 2000
_MAX_POLES = 32
_CONCENTRATIONS = np.geomspace(3, 1e7, 12)


class RotationTest:
    """The statistic for these features of the units. A contrast is a row of unit length."""

    def __init__(self, model: UnitModel, features: Mapping[str, Floats]) -> None:
        self.model = model
        self._models: dict[str, UnitModel] = {}
        self._prior_squares: dict[str, float] = {}
        self.residuals: dict[str, Floats] = {}
        parts, weights, n_samples = [], [], []
        for name, values in features.items():
            if not (n_features := values.shape[1]):
                continue
            kind, units = KINDS[name], model.units
            own = UnitModel(units, units.precisions(values)) if kind.is_reweighted else model
            self._models[name] = own
            self.residuals[name] = self._residuals(name, values)
            typical = np.median((self.residuals[name] ** 2).sum(axis=0)) / max(model.dof, 1)
            most = np.mean(own.roots[:, 0] ** 2 * (kind.donor_sd**2 + 1 / units.sizes))
            self._prior_squares[name] = kind.n_samples * float(min(typical, most))
            for sign, weight in zip((1, -1), kind.weights, strict=True):
                if weight:
                    parts.append(sign * self._moderated(name, self.residuals[name]))
                    weights += n_features * [weight / n_features]
                    n_samples += n_features * [kind.n_samples]
        self._features, self._log_weights = np.hstack(parts), np.log(weights)
        self._n_samples = np.array(n_samples)
        self.real = self.contrasts(model.units.is_case[None])[0]

    def contrasts(self, arms: NDArray[Any]) -> Floats:
        """Turn rows of labels into directions."""
        return _unit_rows(self.model.project(arms.T.astype(np.float64)).T)

    def statistic(self, contrasts: Floats) -> Floats:
        """Give the log Bayes factor of each row."""
        logs = self._log_factors(contrasts @ self._features, self._n_samples) + self._log_weights
        peak = logs.max(axis=1, keepdims=True)
        return np.asarray(peak[:, 0] + np.log(np.exp(logs - peak).sum(axis=1)))

    def evidence(self, features: Mapping[str, Floats], sign: int = 1) -> Floats:
        """Give each score's log Bayes factor for a top that the cases have more of, or less."""
        weights = np.array([KINDS[name].weights[:1] for name in features])
        logs = [
            self._log_factors(
                sign * self.real @ self._moderated(name, self._residuals(name, values)),
                KINDS[name].n_samples,
            )
            for name, values in features.items()
        ]
        return np.asarray(logsumexp(logs, axis=0, b=weights / weights.sum()))

    def p_value(self, rng: np.random.Generator) -> float:
        """Give the chance that a random direction does as well, by importance sampling.

        Half the draws are uniform. The others are angular Gaussian, about the real contrast and
        the features that could match it, so that the smallest chances are measured too.
        """
        real = self.statistic(self.real[None])[0] - 1e-9
        lengths = np.linalg.norm(self._features, axis=0)
        reach = self._log_factors(lengths, self._n_samples)
        best = np.argsort(-reach - self._log_weights, kind="stable")[:_MAX_POLES]
        best = best[(reach[best] >= real) & (lengths[best] > 0)]
        others = _unit_rows(self._features[:, best].T)
        poles = np.vstack([np.tile(self.real, (max(len(best), 1), 1)), others])
        noise = rng.standard_normal((len(self.real), _ROTATIONS)) / self.model.roots
        draws = self.model.project(noise).T
        aimed = draws[_ROTATIONS // 2 :]
        pole = poles[np.arange(len(aimed)) % len(poles)]
        stretch = np.sqrt(1 + rng.choice(_CONCENTRATIONS, len(aimed))) - 1
        aimed += (stretch * (aimed * pole).sum(axis=1))[:, None] * pole
        draws = _unit_rows(draws)
        draws = draws[self.statistic(draws) >= real]
        closeness = (draws @ poles.T)[:, :, None] ** 2 * (_CONCENTRATIONS / (1 + _CONCENTRATIONS))
        logs = -(np.log1p(_CONCENTRATIONS) + self.model.dof * np.log1p(-closeness)) / 2
        density = logsumexp(
            logs.reshape(len(draws), poles.shape[0] * len(_CONCENTRATIONS)), axis=1
        ) - np.log(len(poles) * len(_CONCENTRATIONS))
        return float((2 * special.expit(-density)).sum() / _ROTATIONS)

    def _residuals(self, name: str, values: Floats) -> Floats:
        """Give every unit the same variance, or small samples in one arm would seem to differ."""
        return self.model.project(self._models[name].project(values) / self.model.roots)

    def _moderated(self, name: str, residuals: Floats) -> Floats:
        squares = (residuals**2).sum(axis=0) + self._prior_squares[name]
        return np.asarray(residuals / np.sqrt(squares + 1e-12))

    def _log_factors(self, cosines: Floats, n_samples: Any) -> Floats:
        explained = cosines.clip(0) ** 2 * (_EFFECT_VARIANCE / (1 + _EFFECT_VARIANCE))
        dof = self.model.dof + n_samples
        return np.asarray(-(dof * np.log1p(-explained) + np.log1p(_EFFECT_VARIANCE)) / 2)


def _unit_rows(rows: Floats) -> Floats:
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-150))
