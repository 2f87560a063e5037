"""Drawing charts for review, and reading the answers back."""
