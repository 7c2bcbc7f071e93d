"""The model gateway: any harness calls the policy over HTTP, and the collector records it."""
