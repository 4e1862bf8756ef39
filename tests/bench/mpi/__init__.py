"""Builds and runs the jobs of tests/mpi."""
