"""From corpus files to tokenised pairs."""
