"""Run every part, or those that the command line names."""

from benchmarks.exploring.copies import duplicates
from benchmarks.exploring.labels import labelling, suspects
from benchmarks.exploring.size import growth, search
from benchmarks.exploring.themes import topics
from benchmarks.exploring.words import phrases, suggestions, teacher
from benchmarks.support.commands import run_parts

run_parts(duplicates, search, topics, labelling, suspects, growth, phrases, suggestions, teacher)
