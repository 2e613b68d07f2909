"""The worker that times Python's tensor libraries. `docs/protocol.md` defines its messages."""
