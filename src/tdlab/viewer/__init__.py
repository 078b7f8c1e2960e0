"""The page that replays a run or a solver, update by update."""
