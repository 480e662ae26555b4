"""Matching detections to tracks so that the total gain is largest."""
