"""The peer: VLFeat, faiss and scikit-learn, with the settings of the `paper` preset."""
