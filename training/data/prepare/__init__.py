"""From corpus files in any format to a prepared folder."""
