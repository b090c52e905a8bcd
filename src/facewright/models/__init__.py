"""Detection, alignment and embedding, and the packs that supply their weights."""
