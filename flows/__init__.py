"""Prefect: what runs, and when. No algorithms."""
