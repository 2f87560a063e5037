"""Types and routines that every other package builds on."""
