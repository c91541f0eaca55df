"""Run every part, or those that the command line names."""

from benchmarks.drift.alarms import alarms
from benchmarks.drift.cost import cost
from benchmarks.support.commands import run_parts

run_parts(alarms, cost)
