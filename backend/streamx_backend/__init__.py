"""The Stream-X Lab backend: workers, the HTTP and websocket API, and the command line."""
