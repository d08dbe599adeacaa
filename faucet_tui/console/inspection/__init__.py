"""The preview, doctor and effective-config screens."""
