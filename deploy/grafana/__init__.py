"""Grafana's dashboards and alert rules, as code."""
