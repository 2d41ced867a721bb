"""The metrics, a file for each family."""

from . import kernels, vector
from .entry import Metric

METRICS: dict[str, Metric] = {
    metric.name: metric for family in (vector, kernels) for metric in family.ENTRIES
}
