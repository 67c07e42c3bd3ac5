"""Where uploads and exports are kept: in a folder, or in an S3 bucket."""
