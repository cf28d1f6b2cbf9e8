"""Encoders, the recurrent core and heads."""
