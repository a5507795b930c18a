"""The FlowPath paper's classifier, protocols and pictures."""
