"""The loads and their bounds, with one file for each stage."""

from plan import Stage

from stages import allocation, applications, awkward, copies, cpu, footprint, managed, mpi_jobs, pairs

STAGES: dict[str, Stage] = {
    "applications": applications.groups,
    "allocation": allocation.groups,
    "pairs": pairs.groups,
    "managed": managed.groups,
    "copies": copies.groups,
    "footprint": footprint.groups,
    "awkward": awkward.groups,
    "mpi": mpi_jobs.groups,
    "cpu": cpu.groups,
}
