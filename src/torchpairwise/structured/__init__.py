"""The mathematics of point clouds, covariances, mixtures, images, audio and sequences."""
