"""Counting, numbering and naming items: what all the miners share."""
