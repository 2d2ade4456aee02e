"""An archive of tar files with an index, kept in a directory or a bucket. docs/pack-format.md has the format."""
