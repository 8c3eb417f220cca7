"""The gateway's own web page. It runs in a process of its own, and meets the gateway only in the store."""
