"""A tenant's own name, colours, images and host."""
