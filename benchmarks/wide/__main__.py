"""Run every part, or the named ones: overhead, busy, requests."""

from benchmarks.support.commands import run_parts
from benchmarks.wide.busy import busy
from benchmarks.wide.overhead import overhead
from benchmarks.wide.store_requests import requests

if __name__ == "__main__":
    run_parts(overhead, busy, requests)
