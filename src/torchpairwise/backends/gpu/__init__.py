"""The back end for NVIDIA GPUs: it writes Triton source from a program's graph.

    program ─ plan ─┬─ rowwise            values of one side, once per sample; paired and listed programs
                    └─ tile + consumers   a tile of pairs in registers, stored or reduced at once
                                          (top-k is in selecting)

`launch` allocates, runs the plan's kernels and merges split work. Only `source` imports Triton.
"""
