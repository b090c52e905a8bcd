"""Runs a training function on several processes or machines."""
