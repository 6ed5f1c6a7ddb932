"""Request and response models, their field types, and enums."""
