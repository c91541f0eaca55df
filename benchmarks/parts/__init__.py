"""Scenes and videos: tiles against loose chips and a network, and frames against their parts."""
