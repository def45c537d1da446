"""`compile`: a model as a folder of C. cpp/codegen writes the code, and this package all that goes around it."""
