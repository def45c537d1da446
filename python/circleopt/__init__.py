"""An optimizer for Circle and TFLite models."""
