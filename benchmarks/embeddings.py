"""Real sentence embeddings: all-MiniLM-L6-v2 on the docstrings of Python and of its scientific packages.

The first use downloads the model and takes some minutes. The result stays in PyTorch's download folder.
"""

import ast
import math
import random
import re
import sys
import sysconfig
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import normalize

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
PACKAGES = ("matplotlib", "networkx", "numpy", "pandas", "scipy", "skimage", "sklearn", "sympy", "torch")
SENTENCES = 105_000
# The cost is in proportion to the tokens, so longer sentences are cut.
MOST_TOKENS = 12
BATCH = 128
# How much of another sentence is mixed into one that has to be used again.
BLEND = 0.5

_DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
# A capital, then at least four words, up to the end of the sentence or of the paragraph.
_SENTENCE = re.compile(r"\b[A-Z][a-z]*(?:,? [\w`'()-]+){3,}")


def _sources() -> Iterator[Path]:
    library = Path(sysconfig.get_path("stdlib"))
    yield from (path for path in library.rglob("*.py") if "site-packages" not in path.parts)
    for package in PACKAGES:
        yield from Path(find_spec(package).origin).parent.rglob("*.py")


def _sentences(path: Path) -> Iterator[str]:
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):  # Python's own tests include broken files
        return
    for node in ast.walk(tree):
        if isinstance(node, _DOCUMENTED):
            for paragraph in (ast.get_docstring(node) or "").split("\n\n"):
                yield from _SENTENCE.findall(" ".join(paragraph.split()))


@torch.inference_mode()
def _compute() -> Tensor:
    from transformers import AutoModel, AutoTokenizer

    tokenizer, model = AutoTokenizer.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL)
    texts = list({sentence for path in _sources() for sentence in _sentences(path)})
    distinct = sorted(set(map(tuple, tokenizer(texts, truncation=True, max_length=MOST_TOKENS)["input_ids"])))
    chosen = random.Random(0).sample(distinct, min(SENTENCES, len(distinct)))
    print(f"Embedding {len(chosen)} of {len(distinct)} sentences, once.", file=sys.stderr)
    # Sentences of one length need no padding.
    groups = [[tokens for tokens in chosen if len(tokens) == n] for n in range(MOST_TOKENS + 1)]
    batches = [batch for group in groups if group for batch in torch.tensor(group).split(BATCH)]
    return normalize(torch.cat([model(batch).last_hidden_state.mean(1) for batch in batches]))


@cache
def _stored() -> Tensor:
    path = Path(torch.hub.get_dir()) / "torchpairwise" / "docstring-embeddings.pt"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.save(_compute(), path.with_suffix(".part"))
        path.with_suffix(".part").replace(path)
    return torch.load(path, mmap=True)


def _shuffled(table: Tensor, rows: int) -> Tensor:
    """`rows` different rows: those of `table` while they last, and then blends of two."""
    more = max(rows - len(table), 0)
    first, second = (table[torch.randint(len(table), (more,))] for _ in range(2))
    drawn = torch.cat(
        [table[torch.randperm(len(table))[:rows]], first.lerp(second, BLEND * torch.rand(more, 1))]
    )
    return drawn[torch.randperm(rows)] if more else drawn


def draw(rows: int, d: int) -> Tensor:
    """Short rows are the start of one embedding, and long ones are several side by side."""
    table = _stored()
    length = table.shape[1]
    parts = [_shuffled(table[:, : d - part * length], rows) for part in range(math.ceil(d / length))]
    return torch.cat(parts, 1).double()
