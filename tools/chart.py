"""Draws the README's chart from the tables of docs/performance.md."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[1] / "docs"
# The rows to show, with their labels.
HEADLINES = {
    "euclidean D=32": "Dense Euclidean, 32 features",
    "euclidean D=768": "Dense Euclidean, 768 features",
    "backward euclidean D=64": "Dense Euclidean with gradients",
    "manhattan D=128": "Dense Manhattan",
    "jaccard 1024 packed bits": "Dense Jaccard",
    "product rbf D=3": "RBF kernel times a vector, 3 features",
    "product rbf D=128": "RBF kernel times a vector, 128 features",
    "nearest D=32 k=10": "10 nearest, 32 features",
    "nearest of 100,000 embeddings D=384 euclidean": "10 nearest of 100,000 embeddings",
    "spatial nearest 1000000": "10 nearest of a million 3-D points",
    "kernel ridge": "Kernel ridge, 20,000 points",
    "sinkhorn": "Sinkhorn, 10,000 points",
    "structured dtw condensed": "Dynamic time warping",
}
ROW = re.compile(r"^\| ([^|]+) \|[^|]+\|[^|]+\| [\d.]+ \S+ ([^|]+) \| \**([\d.]+)×", re.MULTILINE)
INK, BAR = "#24292f", "#2f6fb3"


def bars() -> list[tuple[str, float, str]]:
    """Each one's label, length and caption."""
    page = (DOCS / "performance.md").read_text("utf-8")
    rows = {name: (float(ratio), peer.partition(",")[0]) for name, peer, ratio in ROW.findall(page)}
    return [(label, rows[name][0], "{:.3g}× {}".format(*rows[name])) for name, label in HEADLINES.items()]


def main() -> None:
    labels, ratios, captions = zip(*bars(), strict=True)
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "", "text.color": INK, "font.size": 9}
    figure, axes = plt.subplots(figsize=(8, 4), layout="constrained")
    widths, lefts = [abs(ratio - 1) for ratio in ratios], [min(ratio, 1) for ratio in ratios]
    axes.bar_label(axes.barh(labels, widths, 0.65, lefts, color=BAR), captions, padding=4)
    axes.set(xscale="log", xlim=(0.9, 170), xlabel="The fastest peer's time over ours")
    axes.set_xticks([1, 2, 4, 8, 16, 32], ["1×", "2×", "4×", "8×", "16×", "32×"])
    axes.axvline(1, color=INK, linewidth=0.8)
    axes.tick_params(which="both", length=0)
    axes.spines[:].set_visible(False)
    axes.invert_yaxis()
    figure.savefig(DOCS / "ratios.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
