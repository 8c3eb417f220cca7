"""Sensor payloads, files and manifests, turned into samples."""
