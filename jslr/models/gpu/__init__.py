"""A GPU's fast forms. Pooling suits any card. The kernels, in Pallas's Mosaic GPU, need Hopper."""
