"""Running a model: the runtimes, and the samples that they are given."""
