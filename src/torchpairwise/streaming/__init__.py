"""The lazy matrix: an expression for its entries, and the consumers that stream over it.

expression, programs, terms   one program for the entries, and how programs combine
tiles, merging                entries that only PyTorch can compute; partial results
selection                     the streamed passes: sums, counts, exponentials, best
statistics, ranks, methods    the consumers, made of those passes; their signatures
linear, entrywise, lazy       the classes that users hold, each extending the one before
masks, structured, spellings  pair masks; diagonal and block matrices; `torch.*`
"""
