"""One module per DVC stage: read its deps, call the library, write its outs."""
