"""Typed models of what the hub serves and sends. The CRDs are generated from them."""
