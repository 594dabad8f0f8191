"""Travel times, distances and shortest paths on a grid, by fast sweeping."""

from baselines.eikonal.api import shortest_path, signed_distance, travel_time

__all__ = ["shortest_path", "signed_distance", "travel_time"]
