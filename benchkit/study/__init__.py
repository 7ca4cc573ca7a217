"""The blind vote: its design, its votes, and the page on which they are cast."""
