"""The lazy matrix: an expression for its entries, and the consumers that stream over it."""
