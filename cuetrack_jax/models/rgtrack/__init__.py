"""RGTrack's network, which gives boxes and embeddings in one pass."""
