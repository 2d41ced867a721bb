"""The LLVM back end. docs/architecture.md shows how its files fit together."""
