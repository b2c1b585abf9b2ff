"""What the bundled skills' scripts share."""
