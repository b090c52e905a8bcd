# MLflow and Prefect keep their state in the workspace, unless MLFLOW_TRACKING_URI or
# PREFECT_API_URL names a server.
experiment: facewright
