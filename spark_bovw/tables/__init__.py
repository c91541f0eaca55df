"""Tables that are derived from an index or an archive, and the one runner that makes them.

A feature declares what it stores in a `DerivedTable`, and how it computes that in a `Derivation`.
`derive` runs it. Ownership, `select --with` and `forget` follow from the `DerivedTable`.
"""
