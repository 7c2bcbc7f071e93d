"""The gRPC services, and the wiring of everything below them."""
