"""YOLOX, and its published weights."""
