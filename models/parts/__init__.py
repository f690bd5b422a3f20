"""What the models are built from: the base class, settings, data and shared pieces of stories."""
