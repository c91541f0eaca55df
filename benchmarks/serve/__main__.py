"""Run every part, or those that the command line names."""

from benchmarks.serve.learning import learning
from benchmarks.serve.speed import speed
from benchmarks.support.commands import run_parts

run_parts(learning, speed)
