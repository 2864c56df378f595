"""What is not the main job. Only the command line imports it."""
