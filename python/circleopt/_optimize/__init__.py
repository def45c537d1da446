"""Running passes: the pipeline, its report, passes written in Python, and verification."""
