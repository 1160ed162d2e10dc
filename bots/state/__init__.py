"""What the parts of one running bot share."""
