"""Which class fits each description, and so how a stored answer becomes its fit again."""

from typing import Any

import numpy as np

from crypte.answers.table_release import TableRelease
from crypte.models.counts.independence import IndependenceFit
from crypte.models.counts.logistic import LogisticFit
from crypte.models.counts.survival import SurvivalFit
from crypte.models.fit import Fit
from crypte.models.linear import LinearFit
from crypte.models.means import DifferenceFit
from crypte.models.measurements import Measurements
from crypte_common.errors import InvalidInput
from crypte_common.estimation.evidence import estimates_of, evidence_of
from crypte_common.wire import models

FITS: dict[type[models.Description], type[Fit[Any]]] = {
    models.LinearRegression: LinearFit,
    models.LogisticRegression: LogisticFit,
    models.IndependenceTest: IndependenceFit,
    models.KaplanMeier: SurvivalFit,
    models.DifferenceInMeans: DifferenceFit,
}


def fit_of(release: TableRelease) -> Fit[Any]:
    evidence = evidence_of(release.answer)
    assert evidence.model, "the caller has seen that it is a model's"
    physical = estimates_of(release.answer, None).physical
    try:
        measured = Measurements(physical, np.frombuffer(evidence.measured, "<i8"))
        fit = FITS[type(evidence.model)](evidence.model, measured)
    except LookupError, ValueError:  # over HTTP, any description can be sent with any tables
        raise InvalidInput(f"The tables of {release.id!r} are not those of its model.") from None
    fit.tables = release
    return fit
