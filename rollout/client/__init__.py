"""The client that trainers and the command line use. It needs only gRPC and numpy."""
