"""Calls that use nothing but the operators, so that they run with the package or with the SDK's library.

`python operator_calls.py LIBRARY REQUEST ANSWER` makes those saved in REQUEST, without the package.
A call is an operator's name, its arguments and its keywords.
"""

import sys

import torch
from torch.utils._pytree import tree_leaves, tree_map


def steps(*described):
    """A call of `_replay`. Each step is a name, its arguments and perhaps a dict of keywords."""
    split = [(step[:-1], step[-1]) if isinstance(step[-1], dict) else (step, {}) for step in described]
    return (
        "_replay",
        [tuple((name, tuple(given), tuple(named.items())) for (name, *given), named in split)],
        {},
    )


def outcome(name, arguments, keywords):
    """The results and the gradients of a random mixture of the first, or the text of the error."""
    copies = {}

    def copied(x):
        if isinstance(x, torch.Tensor) and x.requires_grad:
            return copies.setdefault(id(x), x.detach().requires_grad_())
        return x

    arguments, keywords = tree_map(copied, (arguments, keywords))
    function, _, overload = name.partition(".")
    operator = getattr(getattr(torch.ops.torchpairwise, function), overload or "default")
    try:
        results = tree_leaves(operator(*arguments, **keywords))
        first, gradients = results[0], []
        if getattr(first, "requires_grad", False):
            mixture = torch.randn(first.shape, generator=torch.Generator().manual_seed(0)).to(first.dtype)
            gradients = torch.autograd.grad(first, list(copies.values()), mixture, materialize_grads=True)
    except (RuntimeError, TypeError, ValueError) as error:
        return str(error)
    return [torch.as_tensor(result).detach() for result in results], list(gradients)


if __name__ == "__main__":
    library, request, answer = sys.argv[1:]
    torch.ops.load_library(library)
    outcomes = {name: outcome(*call) for name, call in torch.load(request).items()}
    assert "torchpairwise" not in sys.modules
    names = [name for name in torch._C._dispatch_get_all_op_names() if name.startswith("torchpairwise::")]
    outcomes["schemas"] = [str(torch._C._get_schema(*name.partition(".")[::2])) for name in names]
    torch.save(outcomes, answer)
