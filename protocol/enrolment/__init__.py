"""Joining a federation by small files that can go by email. No private key leaves its machine."""
