import runpy
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "graph_layer.py"


def test_the_graph_layer_learns_to_pool():
    figures = runpy.run_path(str(EXAMPLE))["main"](400)
    assert figures["accuracy"] > 0.75 > 0.5 > figures["accuracy without the graph"]
    assert figures["learned decay"] < 3
