"""What benchkit stores: schemas, checksums, migrations and identity. Nothing here imports PyTorch."""
