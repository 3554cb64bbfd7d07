# The table of matrix kinds. All are built in double precision, complex, and then rounded.

const Wide = Matrix{ComplexF64}

gaussian(rng, is_complex::Bool, m, n) = Wide(randn(rng, m, n) + is_complex * im * randn(rng, m, n))
isometry(rng, is_complex::Bool, m, k) = Matrix(qr(gaussian(rng, is_complex, m, k)).Q)

# Value i of k, counted from 0.
const SPECTRA = Dict{String,Function}(
    "geometric" => (i, k, ε) -> ε^(i / k),
    "steep" => (i, k, ε) -> ε^(3i / k),
    "clustered" => (i, k, ε) -> 1 - 4ε * i,
    "repeated" => (i, k, ε) -> 0.125^(i ÷ 4),
    "low rank" => (i, k, ε) -> i <= k ÷ 3 ? 1 - i / k : 0.0,
    "tail around ε" => (i, k, ε) -> i <= k ÷ 4 ? 1.0 : ε * 64^(1 - 2i / k))

# What multiplies entry (i, j) of a Gaussian matrix whose longer side is p.
const WEIGHTS = Dict{String,Function}(
    "gaussian" => (i, j, p, limits) -> 1.0,
    "zero" => (i, j, p, limits) -> 0.0,
    "near overflow" => (i, j, p, limits) -> limits.huge / 8(p + 2),
    "near underflow" => (i, j, p, limits) -> 8limits.tiny,
    "graded rows" => (i, j, p, limits) -> limits.ε^(2i / p),
    "graded columns" => (i, j, p, limits) -> limits.ε^(2(p - j) / p),
    "graded to underflow" => (i, j, p, limits) -> (limits.tiny * limits.ε)^((i + j - 2) / 2p),
    "bidiagonal" => (i, j, p, limits) -> Float64(0 <= j - i <= 1),
    "singular bidiagonal" => (i, j, p, limits) -> Float64(j == i + 1 || (j == i && i % 3 != 1)),
    "zero rows and columns" => (i, j, p, limits) -> Float64(i % 3 != 1 && j % 4 != 1))

const KINDS = sort!([keys(SPECTRA)..., keys(WEIGHTS)...])

"A Hermitian one has side min(m, n), and a prescribed spectrum gets random signs."
function matrix_of_kind(kind::String, rng, @nospecialize(T::Type), m::Int, n::Int, hermitian::Bool)
    R, is_complex, k = real(T), T <: Complex, min(m, n)
    limits = (ε=Float64(eps(R)), tiny=Float64(floatmin(R)), huge=Float64(floatmax(R)))
    hermitian && (m = n = k)
    A::Wide = if haskey(SPECTRA, kind)
        values = Float64[SPECTRA[kind](i, k, limits.ε) * rand(rng, (-1, 1)) for i in 0:k-1]
        U = isometry(rng, is_complex, m, k)
        U * Diagonal(values) * (hermitian ? U : isometry(rng, is_complex, n, k))'
    else
        weights = Float64[WEIGHTS[kind](i, j, max(m, n), limits) for i in 1:m, j in 1:n]
        gaussian(rng, is_complex, m, n) .* weights
    end
    hermitian && (A = triu(A, 1) + triu(A, 1)' + Diagonal(real(diag(A))))
    return Matrix{T}(is_complex ? A : real(A))
end

"Gaussian blocks that `operation` takes."
function sample_blocks(operation, @nospecialize(T::Type), shapes; rng=Xoshiro(1))
    hermitian = is_eigh(operation)
    return Matrix{T}[matrix_of_kind("gaussian", rng, T, m, n, hermitian) for (m, n) in shapes]
end
