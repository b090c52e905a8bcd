"""Attributes of faces: read from label sheets, measured, or labelled by a model."""
