"""Users' YAML files, and the presets."""
