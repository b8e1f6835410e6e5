"""Experiment files, and running them into a results folder."""
