"""Point clouds, sequences, covariances, mixtures, images and audio, each beside its reference library."""

import functools
import importlib
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy import stats
from scipy.spatial import distance as sp
from torch import Tensor

import torchpairwise as tp
from benchmarks import accuracy
from benchmarks.accuracy import Judge
from benchmarks.outcome import Outcome
from benchmarks.problem import Problem, Settings, Size
from benchmarks.race import Contestant, Race

TARGET = 2
# Of the results of a row, this many rows and columns are checked.
CHECKED = 3


def _library(name: str) -> Any:
    return importlib.import_module(name)


def _each_pair(function: Callable[..., Any]) -> Callable[[Any, Any], Any]:
    """For a library that compares one pair at a time."""

    def matrix(x: Any, y: Any) -> np.ndarray:
        xs, ys = (list(zip(*(part.numpy() for part in _parts(side)), strict=True)) for side in (x, y))
        return np.array([[function(*a, *b) for b in ys] for a in xs])

    return matrix


def _parts(side: Any) -> tuple[Tensor, ...]:
    return side if isinstance(side, tuple) else (side,)


def _mapped(function: Callable[[Tensor], Tensor], side: Any) -> Any:
    return tuple(map(function, side)) if isinstance(side, tuple) else function(side)


@dataclass(frozen=True)
class Structured:
    """`samples` makes a side from `count` rows of normal numbers. `peers` map two sides to their matrix, and
    the first, in float64, is also the oracle."""

    metric: str
    count: int
    shape: tuple[int, ...]
    peers: dict[str, Callable[[Any, Any], Any]]
    samples: Callable[[Tensor], Any] = lambda values: values
    options: dict[str, Any] | None = None
    target: float = TARGET
    brief: bool = True

    @property
    def name(self) -> str:
        return f"structured {self.metric}"

    def measure(self, settings: Settings) -> Outcome:
        @functools.cache
        def side(values: Tensor) -> Any:
            return self.samples(values.unflatten(-1, self.shape))

        def on_problem(function: Callable[[Any, Any], Any]) -> Callable[[Problem], Any]:
            return lambda problem: function(side(problem.x), side(problem.y))

        def oracle(problem: Problem) -> Judge:
            corner = (
                _mapped(lambda t: _wide(t[:CHECKED]), side(values)) for values in (problem.x, problem.y)
            )
            exact = torch.as_tensor(next(iter(self.peers.values()))(*corner)).double()
            # Most of these cancel, or are logarithms, so their error is relative to the size of their terms.
            allowed = max(accuracy.BOUND[problem.x.dtype], 1e-9) * exact.abs().clamp(min=1)
            return lambda found: (
                ((torch.as_tensor(found)[:CHECKED, :CHECKED] - exact).abs() / allowed).max().item()
            )

        race = Race(
            self.name,
            Size(self.count, self.count, math.prod(self.shape)),
            on_problem(lambda x, y: tp.compare(x, y, self.metric, **self.options or {})),
            [Contestant(name, on_problem(peer)) for name, peer in self.peers.items()],
            oracle,
            self.target,
            brief=self.brief,
        )
        return race.measure(_with_fixed_samples(settings))


def _wide(tensor: Tensor) -> Tensor:
    return tensor.double() if tensor.is_floating_point() else tensor


def _with_fixed_samples(settings: Settings) -> Settings:
    """Only the number of samples varies, since a sample's size is its shape."""

    class Fixed(Settings):
        def size_near(self, nominal: Size) -> Size:
            return replace(super().size_near(nominal), d=nominal.d)

    return Fixed(**vars(settings) | {"shape": "square"})


def _debiased(cost: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def matrix(x: Any, y: Any) -> np.ndarray:
        own = [
            np.array(
                [
                    cost(*[_mapped(lambda t, i=i: t[i : i + 1], side)] * 2)[0, 0]
                    for i in range(len(_parts(side)[0]))
                ]
            )
            for side in (x, y)
        ]
        return cost(x, y) - (own[0][:, None] + own[1]) / 2

    return matrix


def _covariances(values: Tensor) -> Tensor:
    return values @ values.mT / values.shape[-1] + 0.1 * torch.eye(values.shape[-2], dtype=values.dtype)


def _gaussians(values: Tensor) -> tuple[Tensor, Tensor]:
    return values[..., 0].contiguous(), _covariances(values[..., 1:])


def _mixtures(values: Tensor) -> tuple[Tensor, ...]:
    return *_gaussians(values[..., 1:]), values[..., 0, 0].sigmoid()


def _overlap(m: Any, A: Any, a: Any, n: Any, B: Any, b: Any) -> float:
    densities = [
        [stats.multivariate_normal.pdf(m[i], n[j], A[i] + B[j]) for j in range(len(b))] for i in range(len(a))
    ]
    return a @ densities @ b / (a.sum() * b.sum())


def _entropic(costs: np.ndarray, a: np.ndarray, b: np.ndarray) -> float:
    a, b, costs = (array.astype(float) for array in (a, b, costs))
    return _library("ot").solve(costs, a / a.sum(), b / b.sum(), reg=1.0, reg_type="KL", tol=1e-10).value


def _cloud_cost(a: np.ndarray, b: np.ndarray) -> float:
    return _entropic(sp.cdist(a, b, "sqeuclidean"), np.ones(len(a)), np.ones(len(b)))


def _mixture_cost(m: Any, A: Any, a: Any, n: Any, B: Any, b: Any) -> float:
    return _entropic(_library("ot").gmm.dist_bures_squared(m, n, A, B), a, b)


def _mixture_wasserstein(m: Any, A: Any, a: Any, n: Any, B: Any, b: Any) -> float:
    return _library("ot").gmm.gmm_ot_loss(m, n, A, B, a / a.sum(), b / b.sum()) ** 0.5


def _mean_kernel(a: np.ndarray, b: np.ndarray) -> float:
    return _library("sklearn.metrics.pairwise").rbf_kernel(a, b, 0.5).mean(dtype=float)


def _in_pyriemann(name: str) -> dict[str, Any]:
    return {
        "pyriemann": lambda x, y: _library("pyriemann.geometry.distance").pairwise_distance(
            x.numpy(), y.numpy(), name
        )
    }


def _row_by_row(function: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
    """For a library that compares matching samples."""
    return lambda x, y: torch.stack([function(a.expand_as(y), y) for a in x])


def _in_torchmetrics(name: str, *options: Any) -> dict[str, Any]:
    def scores(e: Tensor, r: Tensor) -> Tensor:
        return getattr(_library("torchmetrics.functional.audio"), name)(e, r, *options).mean(-1)

    return {"torchmetrics": _row_by_row(scores)}


def _in_pytorch_msssim(name: str) -> Callable[[Tensor, Tensor], Tensor]:
    return _row_by_row(lambda a, b: getattr(_library("pytorch_msssim"), name)(a, b, 1, size_average=False))


def _in_skimage(name: str, **options: Any) -> Callable[[Tensor, Tensor], Any]:
    return _each_pair(lambda a, b: getattr(_library("skimage.metrics"), name)(a, b, data_range=1, **options))


def _spectral(logarithmic: bool, convergence: bool, *sizes: int) -> dict[str, Any]:
    def at(x: Tensor, y: Tensor, n: int) -> Tensor:
        window = torch.hann_window(n, dtype=x.dtype)
        a, b = (
            s[:, 0].stft(n, window=window, pad_mode="constant", return_complex=True).abs().flatten(1)
            for s in (x, y)
        )
        gaps = (
            torch.cdist(a.clamp(min=1e-7).log(), b.clamp(min=1e-7).log(), 1) / a.shape[1]
            if logarithmic
            else 0
        )
        return gaps + (torch.cdist(a, b) / b.norm(dim=1) if convergence else 0)

    return {"torch.stft and cdist": lambda x, y: sum(at(x, y, n) for n in sizes) / len(sizes)}


def _in_rapidfuzz(name: str) -> dict[str, Any]:
    @functools.cache
    def strings(tokens: Tensor) -> list[bytes]:
        return [bytes(row) for row in tokens.tolist()]

    def matrix(x: Tensor, y: Tensor) -> np.ndarray:
        scorer = getattr(_library("rapidfuzz.distance"), name).distance
        return _library("rapidfuzz.process").cdist(
            strings(x), strings(y), scorer=scorer, workers=torch.get_num_threads()
        )

    return {"RapidFuzz": matrix}


def _letters(values: Tensor) -> Tensor:
    return (values * 1000).long() % 26 + ord("a")


def _pictures(values: Tensor) -> Tensor:
    return (
        0.7 * torch.arange(values.shape[-1]).div(9).sin().square().to(values.dtype) + 0.3 * values.sigmoid()
    )


def _directed(a: np.ndarray, b: np.ndarray) -> float:
    return sp.directed_hausdorff(a, b)[0]


def _emd(a: np.ndarray, b: np.ndarray) -> float:
    return _library("ot").emd2([], [], sp.cdist(a, b))


def _sliced(a: np.ndarray, b: np.ndarray) -> float:
    return _library("ot").sliced_wasserstein_distance(a, b, projections=DIRECTIONS.numpy().astype(a.dtype))


def _bures(x: Any, y: Any) -> np.ndarray:
    return _library("ot").gaussian.bures_wasserstein_distance(
        x[0].numpy(), y[0].numpy(), x[1].numpy(), y[1].numpy()
    )


def _soft_dtw(x: Tensor, y: Tensor) -> np.ndarray:
    return _library("tslearn.metrics").cdist_soft_dtw_normalized(x.numpy(), y.numpy(), 1.0)


def _finished(matrix: Callable[[Any, Any], Any], finish: Callable[[Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda x, y: finish(matrix(x, y))


DIRECTIONS = torch.nn.functional.normalize(torch.arange(1.0, 193).square().sin().view(3, 64), dim=0)
CLOUD, COVARIANCE, MIXTURE, IMAGE, AUDIO = (512, 3), (16, 32), (4, 4, 10), (3, 176, 176), (1, 16_000)
_MMD = _debiased(_each_pair(_mean_kernel))
_UNIT, _EPSILON = {"data_range": 1}, {"regularization": 1}
_SSIM = {"channel_axis": 0, "gaussian_weights": True, "use_sample_covariance": False}

ROWS = [
    Structured("directed_hausdorff", 16, CLOUD, {"SciPy": _each_pair(_directed)}),
    Structured(
        "hausdorff", 16, CLOUD, {"SciPy": _each_pair(lambda a, b: max(_directed(a, b), _directed(b, a)))}
    ),
    Structured("wasserstein", 6, (128, 3), {"POT": _each_pair(_emd)}),
    Structured(
        "sliced_wasserstein", 8, CLOUD, {"POT": _each_pair(_sliced)}, options={"projections": DIRECTIONS}
    ),
    Structured("sinkhorn", 6, (256, 3), {"POT": _debiased(_each_pair(_cloud_cost))}, options=_EPSILON),
    Structured(
        "energy",
        12,
        CLOUD,
        {"SciPy": _finished(_debiased(_each_pair(lambda a, b: 2 * sp.cdist(a, b).mean())), np.sqrt)},
    ),
    Structured("mmd", 12, CLOUD, {"scikit-learn": _finished(_MMD, lambda gaps: np.sqrt(-2 * gaps))}),
    Structured(
        "mmd_statistic",
        12,
        CLOUD,
        {"scikit-learn": _finished(_MMD, lambda gaps: -2 * gaps)},
        options={"estimator": "biased"},
    ),
    Structured("log_euclidean", 512, COVARIANCE, _in_pyriemann("logeuclid"), _covariances),
    Structured("affine_invariant", 64, COVARIANCE, _in_pyriemann("riemann"), _covariances),
    Structured("stein", 64, COVARIANCE, _in_pyriemann("logdet"), _covariances),
    Structured("gaussian_wasserstein", 64, COVARIANCE, {"POT": _bures}, _gaussians),
    Structured("gaussian_mixture_overlap", 12, MIXTURE, {"SciPy": _each_pair(_overlap)}, _mixtures),
    Structured(
        "gaussian_mixture_l2",
        12,
        MIXTURE,
        {"SciPy": _finished(_debiased(_each_pair(_overlap)), lambda gaps: np.sqrt(-2 * gaps))},
        _mixtures,
    ),
    Structured(
        "gaussian_mixture_cauchy_schwarz",
        12,
        MIXTURE,
        {"SciPy": _debiased(_each_pair(lambda *parts: -math.log(_overlap(*parts))))},
        _mixtures,
    ),
    Structured(
        "gaussian_mixture_wasserstein", 16, MIXTURE, {"POT": _each_pair(_mixture_wasserstein)}, _mixtures
    ),
    Structured(
        "gaussian_mixture_entropic_transport",
        16,
        MIXTURE,
        {"POT": _each_pair(_mixture_cost)},
        _mixtures,
        _EPSILON,
    ),
    Structured(
        "gaussian_mixture_sinkhorn",
        16,
        MIXTURE,
        {"POT": _debiased(_each_pair(_mixture_cost))},
        _mixtures,
        _EPSILON,
    ),
    Structured("psnr", 16, IMAGE, {"scikit-image": _in_skimage("peak_signal_noise_ratio")}, _pictures, _UNIT),
    Structured(
        "ssim",
        8,
        IMAGE,
        {
            "scikit-image": _in_skimage("structural_similarity", **_SSIM),
            "pytorch-msssim": _in_pytorch_msssim("ssim"),
        },
        _pictures,
        _UNIT,
    ),
    Structured(
        "multiscale_ssim", 8, IMAGE, {"pytorch-msssim": _in_pytorch_msssim("ms_ssim")}, _pictures, _UNIT
    ),
    Structured("signal_snr", 64, AUDIO, _in_torchmetrics("signal_noise_ratio")),
    Structured("si_sdr", 64, AUDIO, _in_torchmetrics("scale_invariant_signal_distortion_ratio", True)),
    Structured("log_spectral", 64, AUDIO, _spectral(True, False, 512)),
    Structured("spectral_convergence", 64, AUDIO, _spectral(False, True, 512)),
    Structured("multiresolution_stft", 64, AUDIO, _spectral(True, True, 512, 1024, 2048)),
    Structured("soft_dtw", 16, (128, 1), {"tslearn": _soft_dtw}, options={"gamma": 1}),
    Structured("indel", 2000, (32,), _in_rapidfuzz("Indel"), _letters),
    Structured("levenshtein", 2000, (32,), _in_rapidfuzz("Levenshtein"), _letters, brief=False),
]
