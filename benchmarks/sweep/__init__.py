"""Random cases over metric, job, dtype, features, shape, data, direction and interface: `--sweep COUNT`.

Rows show what was tuned. The sweep looks for what was not.
"""
