"""From an index and labels to a model: splits, kernels, weights, the SVM and its evaluation."""
