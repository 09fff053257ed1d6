"""The one table reader. It guesses from a sample, and checks every value against the guess."""
