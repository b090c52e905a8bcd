"""De-identification: the generator, the release and its privacy audit."""
