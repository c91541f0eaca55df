"""Pixels from large files, a window or a frame at a time: scenes, slides, pages and videos."""
