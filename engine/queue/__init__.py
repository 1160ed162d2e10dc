"""Messages, their policy and their stores: what the bots and the workers share. Free of torch."""
