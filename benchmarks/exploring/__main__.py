"""Run every part, or the named ones: duplicates, search, topics, labelling, suspects, growth."""

from benchmarks.exploring.copies import duplicates
from benchmarks.exploring.labels import labelling, suspects
from benchmarks.exploring.size import growth, search
from benchmarks.exploring.themes import topics
from benchmarks.support.commands import run_parts

run_parts(duplicates, search, topics, labelling, suspects, growth)
