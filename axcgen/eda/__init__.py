"""Verilog generation, Yosys and cost models, for any family of designs."""
