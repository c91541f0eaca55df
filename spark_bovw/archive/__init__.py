"""Finding and reading images in folders, tar, zip, Parquet and manifests."""
