"""Times torchpairwise against its peers: `python -m benchmarks --help`.

    problem     sizes and data of a row, as the command line varies them
    accuracy    float64 oracles, which every contestant faces before it is timed
    race        the usual kind of row: ours and its peers on one problem, in this process
    outcome     what a row measured, and the verdict on it
    process     peak memory, and calls in a fresh interpreter
    machine     hardware, versions and the matrix-product rate
    report      plain text and Markdown
    rows/       a file per group of rows
    sweep/      random cases

To add a row, append a `Race` to the `ROWS` of a file in `rows/`; a new file is also listed in
`rows/__init__.py`. A row that is no race is any object that satisfies `outcome.Row`.
"""
