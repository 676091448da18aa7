"""Passes from model to model, which do in memory what TensorFlow's Python package does at load.

A pass starts with a cheap test for whether it has anything to do.
"""
