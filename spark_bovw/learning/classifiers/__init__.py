"""The SVM, its two solvers, and probabilities from its margins."""
