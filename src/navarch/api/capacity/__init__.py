"""What members report of their room, and the models of it that Karmada keeps."""
