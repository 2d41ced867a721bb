"""Formulas as graphs: tracing, derivatives, axis analysis and the serial form. Nothing here computes."""
