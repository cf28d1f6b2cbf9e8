"""What any program needs of its process and its machine."""
