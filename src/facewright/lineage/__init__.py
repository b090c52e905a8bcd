"""MLflow tracking and provenance."""
