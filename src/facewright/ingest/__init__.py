"""From photos to aligned crops, and from crops to embeddings."""
