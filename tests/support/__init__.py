"""What the tests share: matrix kinds, scaled residuals, back ends and references."""
