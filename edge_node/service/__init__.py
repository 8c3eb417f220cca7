"""The running gateway, and the check of all that it depends on."""
