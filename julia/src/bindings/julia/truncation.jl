export truncation_ranks

"""
    truncation_ranks(spectra; rule...)

Decide how many values each block keeps, and return `(; ranks, error)`. `spectra` is a container of
real vectors, ranked by magnitude over all blocks together; equal ones are kept in block order.
`error` is the 2-norm of what is discarded. The limits apply in this order:

- `block_maxrank`: at most so many per block; one number, or one per block.
- `atol`, `rtol`: keep values above `max(atol, rtol * largest)`.
- `maxerror`, `maxrelerror`: keep no more than it takes to bring `error` down to
  `max(maxerror, maxrelerror * norm)`.
- `minrank`, then `maxrank`: keep at least, and at most, so many.
- `multiplet_tol`, `multiplet=:shrink`: never cut where `s₁ - s₂ ≤ multiplet_tol * s₁`; keep fewer,
  or with `:grow` more.

With `weights`, one per block, each value counts that much against the ranks, and its square in
`error`. With `groups`, one label per block, each group is cut on its own, `error` is a dictionary
by label, and each limit may be one too.
"""
truncation_ranks(spectra; rule...) = factorize(@typed(TRUNCATION_RANKS), spectra; rule...)
