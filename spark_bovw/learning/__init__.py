"""Arrays to models: dictionaries, encoders, kernels, channel weights and classifiers."""
