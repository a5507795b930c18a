"""From a torch model to a model folder and a TensorRT engine."""
