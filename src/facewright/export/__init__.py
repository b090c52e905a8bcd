"""Writes a set of faces in the formats that other tools train from, with a datasheet."""
