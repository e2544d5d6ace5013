"""Fast forms for NVIDIA's Hopper cards, the H100 and H200, in Pallas's Mosaic GPU."""
