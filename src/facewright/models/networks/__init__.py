"""Networks from (faces, 3, 112, 112) images to (faces, dim) embeddings."""
