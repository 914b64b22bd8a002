"""From the folders and lists that users have to a corpus."""
