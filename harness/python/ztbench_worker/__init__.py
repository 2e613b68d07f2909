"""The worker that times Python's tensor libraries. `docs/harness/protocol.md` defines its messages."""
