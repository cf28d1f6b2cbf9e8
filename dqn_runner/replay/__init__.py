"""One replay whose options are independent of each other."""
