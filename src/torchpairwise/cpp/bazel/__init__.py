"""The Bazel rules. Run as a module, this lays out their repository in the current folder."""
