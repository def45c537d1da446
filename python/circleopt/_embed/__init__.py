"""The source files through which a TFLite Micro project takes a model."""
