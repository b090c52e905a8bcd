"""The FaceSet, and one reader or writer per outside format."""
