"""The compiled loops of sequence mining."""
