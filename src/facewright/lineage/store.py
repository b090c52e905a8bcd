"""The former place of `workspace.mlflow_store`."""

from facewright.workspace.mlflow_store import check_tracking_server

__all__ = ["check_tracking_server"]
