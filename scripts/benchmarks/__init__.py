"""One module for each group of speed and memory targets; scripts/bench calls its run()."""
