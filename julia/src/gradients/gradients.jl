# The pullbacks of the factorizations.
