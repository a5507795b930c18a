"""Labelled recordings: public sets, data folders and training batches."""
