"""The paper's window model as a scikit-learn classifier."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d
from torch import Tensor, nn

from flowpath_train.fitting.optimiser import choose_device
from flowpath_train.models.window import WindowFlowPath, WindowShape
from flowpath_train.models.window_knots import Series, to_knots
from flowpath_train.paper.series import BadInput, Scaling, read_cases
from flowpath_train.paper.training import Labelled, Training, logits_of, train

# The share of each class that `patience` holds out when it is given no validation cases.
HELD_OUT = 0.15


class _Saved(msgspec.Struct):
    """All of a fitted classifier but its weights."""

    settings: dict[str, Any]
    classes: list[Any]
    scaling: Scaling
    knots: int
    timed: bool


@dataclass(kw_only=True, eq=False, repr=False)
class FlowPathClassifier(ClassifierMixin, BaseEstimator, Training, WindowShape):
    """Classifies irregular series with a neural CDE on a path that an invertible flow learns.

    X is an array of (cases, channels, time) with NaN for missing, or a list with one (channels,
    time) array for each case, of any lengths. With one channel, that axis may be left out.

    Samples are evenly spaced unless their times are given, in any unit and from any origin: as
    `times`, one row for all cases or a row for each; or as the channel `time_channel` of X, which
    is the way that passes through a Pipeline and cross-validation.

    `WindowShape` and `Training` describe the other settings. After `fit`, `classes_` holds the
    labels, `network_` the torch module, on the CPU, and `history_` each epoch's losses.
    """

    time_channel: int | None = None
    device: Literal["auto", "cpu", "cuda"] = "cpu"
    random_state: Any = None

    def fit(
        self,
        X: Any,
        y: Any,
        times: Any = None,
        *,
        validation: tuple[Any, ...] | None = None,
        on_progress: Callable[[float], None] = lambda done: None,
    ) -> "FlowPathClassifier":
        """Train from scratch. `validation` is (X, y) or (X, y, times), and is never trained on."""
        settings = self.checked()
        cases = read_cases(X, times, self.time_channel)
        if np.isnan(cases.values).all():
            raise BadInput("Every value of X is NaN. Give cases with observations.")
        if settings.sensors is not None and len(settings.sensors) != cases.values.shape[-1]:
            raise BadInput(
                f"sensors has {len(settings.sensors)} names, and X has {cases.values.shape[-1]} "
                "channels. Name the sensor of each channel."
            )
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        if len(self.classes_) < 2:
            raise BadInput("y holds only one class. Give cases of two classes or more.")
        self.scaling_, self.timed_ = Scaling.of(cases), times is not None
        samples = int(np.isfinite(cases.time).sum(1).max())
        self.knots_ = max(2, min(samples, settings.knots or samples))
        data = self._labelled(self.scaling_.apply(cases), y)
        held_out = None
        if validation is not None:
            held_out = self._labelled(self._series(validation[0], *validation[2:]), validation[1])

        device = choose_device(settings.device)
        with torch.random.fork_rng([device] if device.type == "cuda" else []), torch.enable_grad():
            torch.manual_seed(check_random_state(self.random_state).randint(2**31 - 1))
            if held_out is None and settings.patience:
                data, held_out = _hold_out(data)
            network = settings._network(len(self.scaling_.mean), len(self.classes_)).to(device)
            self.history_ = train(network, data, held_out, self.knots_, settings, on_progress)
        self.network_, self._fitted_as = network.cpu().eval(), settings
        return self

    def predict_proba(self, X: Any, times: Any = None) -> NDArray[np.float64]:
        """Return (cases, classes), in the order of `classes_`."""
        check_is_fitted(self)
        logits = logits_of(self.network_, self._series(X, times), self.knots_)
        return logits.double().softmax(-1).numpy()

    def predict(self, X: Any, times: Any = None) -> NDArray[Any]:
        likeliest = self.predict_proba(X, times).argmax(1)
        return self.classes_[likeliest]

    def score(self, X: Any, y: Any, sample_weight: Any = None, times: Any = None) -> float:
        """Return the accuracy."""
        return float(accuracy_score(y, self.predict(X, times), sample_weight=sample_weight))

    def learned_path(self, X: Any, times: Any = None) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the knots' times as (cases, knots), and Φ as (cases, path channels, knots).

        Times count from each case's first sample, in the unit that they were given in.
        """
        check_is_fitted(self)
        knots = to_knots(self._series(X, times), self.knots_)
        with torch.no_grad():
            path = self.network_.path(knots)  # type: ignore[operator]
        return knots.time[..., 0].T.numpy() * self.scaling_.duration, path.permute(1, 2, 0).numpy()

    def save(self, file: Path | str) -> None:
        """Write the fitted classifier as one safetensors file. Nothing in it is pickled."""
        check_is_fitted(self)
        settings = self._fitted_as.get_params()
        if not isinstance(settings["random_state"], int):
            settings["random_state"] = None
        saved = _Saved(settings, self.classes_.tolist(), self.scaling_, self.knots_, self.timed_)
        metadata = {"flowpath": msgspec.json.encode(saved).decode()}
        Path(file).write_bytes(save(self.network_.state_dict(), metadata))

    @classmethod
    def load(cls, file: Path | str) -> "FlowPathClassifier":
        """Read what `save` wrote."""
        try:
            with safe_open(file, "pt") as stored:
                saved = msgspec.json.decode((stored.metadata() or {})["flowpath"], type=_Saved)
                weights = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
            model = cls(**saved.settings)
            model.classes_, model.scaling_ = np.array(saved.classes), saved.scaling
            model.knots_, model.timed_ = saved.knots, saved.timed
            model._fitted_as = model.checked()
            model._restore(weights)
        except (SafetensorError, KeyError, TypeError, RuntimeError, msgspec.DecodeError) as error:
            raise BadInput(
                f"{file} is not a saved classifier. Give a file that FlowPathClassifier.save wrote."
            ) from error
        return model

    def checked(self) -> "FlowPathClassifier":
        """Return an unfitted copy whose settings are plain Python values, or name the bad one."""
        settings = {}
        for field in fields(self):
            value = getattr(self, field.name)
            value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
            try:
                settings[field.name] = msgspec.convert(value, field.type)
            except msgspec.ValidationError as error:
                choices = getattr(field.type, "__args__", ())
                named = choices and all(isinstance(choice, str) for choice in choices)
                cure = f"Choose from: {', '.join(choices)}" if named else error
                raise BadInput(f"{field.name} cannot be {value!r}. {cure}.") from error
        return type(self)(**settings)

    def _network(self, channels: int, classes: int) -> nn.Module:
        return WindowFlowPath(channels, classes, self)

    def _restore(self, weights: dict[str, Tensor]) -> None:
        with torch.random.fork_rng([]):
            self.network_ = self._fitted_as._network(len(self.scaling_.mean), len(self.classes_))
        self.network_.eval().load_state_dict(weights)

    def _series(self, X: Any, times: Any = None) -> Series:
        if self.timed_ != (times is not None):
            raise BadInput(
                f"The model was fitted {'with' if self.timed_ else 'without'} times. Give them "
                "everywhere or nowhere; in a Pipeline or cross-validation, use time_channel."
            )
        return self.scaling_.apply(read_cases(X, times, self.time_channel))

    def _labelled(self, series: Series, y: Any) -> Labelled:
        if len(y) != len(series.time):
            raise BadInput(
                f"X has {len(series.time)} cases and y has {len(y)} labels. Give one label for "
                "each case, with cases on the first axis of X."
            )
        if unknown := np.setdiff1d(y, self.classes_).tolist():
            raise BadInput(f"The validation labels {unknown} are not in y. Leave those cases out.")
        return Labelled(series, torch.from_numpy(self.classes_.searchsorted(y)))

    def __getstate__(self) -> dict[str, Any]:
        """joblib pickles estimators between processes, and torch cannot pickle a flow's caps."""
        state = dict(super().__getstate__())
        if "network_" in state:
            state["network_"] = self.network_.state_dict()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "network_" in state:
            self._restore(state["network_"])

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "network_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags


def _hold_out(data: Labelled) -> tuple[Labelled, Labelled]:
    """Split off a share of each class. A class with one case stays in training."""
    held = torch.zeros(len(data.labels), dtype=torch.bool)
    for label in data.labels.unique():
        cases = (data.labels == label).nonzero()[:, 0]
        count = min(len(cases) - 1, max(1, round(HELD_OUT * len(cases))))
        held[cases[torch.randperm(len(cases))[:count]]] = True
    if not held.any():
        raise BadInput("There are too few cases to hold any out. Set patience to None.")
    return data.take(~held), data.take(held)
