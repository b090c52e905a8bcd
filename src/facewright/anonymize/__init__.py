"""Covers every face in photos and videos, and checks what it wrote."""
