"""Run every part, or the named ones: scene, video."""

from benchmarks.parts.scenes import scene
from benchmarks.parts.videos import video
from benchmarks.support.commands import run_parts

if __name__ == "__main__":
    run_parts(scene, video)
