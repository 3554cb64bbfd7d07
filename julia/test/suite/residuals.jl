# The accuracy contract for one block. A scaled residual is an error in the 1-norm over p ε, with
# p = max(m, n), and over ‖A‖ where it has A's unit.

const THRESHOLD = 50

norm1(X::Wide) = isempty(X) ? 0.0 : opnorm(X, 1)
orthogonality(X::Wide) = norm1(X' * X - I)
relative(X::Wide, A::Wide) = iszero(X) ? 0.0 : norm1(X) / norm1(A)
unless(holds::Bool) = holds ? 0.0 : Inf

function has_gauge(X::Wide, ε::Float64)
    return all(eachcol(X)) do column
        # An entry within rounding of the limit may count either way.
        margins = abs.(column) / maximum(abs, column) .- (1 - sqrt(ε))
        last = something(findfirst(>=(8ε), margins), 0)
        any(i -> margins[i] >= -8ε && isreal(column[i]) && real(column[i]) > 0, 1:last)
    end
end

"""
The largest scaled residual of a block's `factors`, a dictionary of host arrays by the result's
names. It is `Inf` if a shape, type, order or gauge is wrong. `lossy` puts √ε for ε.
"""
function worst_residual(operation, @nospecialize(block::Matrix), factors::Dict; lossy=false)
    T = eltype(block)
    all(eltype(X) == (name in (:S, :D) ? real(T) : T) for (name, X) in factors) || return Inf
    ε, unscaled = Float64(eps(real(T))), Wide(block)
    largest = maximum(abs, reinterpret(Float64, vec(unscaled)); init=0.0)
    half = 2.0^(largest == 0 ? 0 : -exponent(largest) ÷ 2)
    wide = Dict{Symbol,Wide}(name => Wide(X[:, :]) for (name, X) in factors)
    for name in intersect(keys(wide), (:S, :D, :R, :L, :P))
        wide[name] = wide[name] * half * half
    end
    measure = is_svd(operation) ? svd_errors : is_polar(operation) ? polar_errors :
        is_eigh(operation) ? eigh_errors : triangular_errors
    errors = measure(operation, unscaled * half * half, wide, ε)::Vector{Float64}
    return maximum(errors) / max(size(block)..., 1) / (lossy ? sqrt(ε) : ε)
end

function value_errors(operation, A::Wide, values::Vector{Float64}, exact::Vector{Float64})
    count = is_truncating(operation) ? length(values) : length(exact)
    return relative(Wide(transpose(values - exact[1:count])), A)
end

function svd_errors(operation, A::Wide, factors::Dict{Symbol,Wide}, ε::Float64)
    S = real(vec(factors[:S]))
    errors = [unless(issorted([S; 0]; rev=true)), value_errors(operation, A, S, svdvals(A))]
    haskey(factors, :U) || return errors
    U, V, k = factors[:U], Wide(factors[:Vh]'), length(S)
    widths = is_full(operation) ? size(A) : (k, k)
    left = U[:, 1:k] * Diagonal(S)
    product = is_truncating(operation) ? A * V - left : A - left * V[:, 1:k]'
    return [errors; unless((size(U, 2), size(V, 2)) == widths && has_gauge(U, ε));
        relative(product, A); orthogonality(U); orthogonality(V)]
end

function eigh_errors(operation, A::Wide, factors::Dict{Symbol,Wide}, ε::Float64)
    D, truncated = real(vec(factors[:D])), is_truncating(operation)
    values, exact = truncated ? (-abs.(D), -svdvals(A)) : (D, eigvals(Hermitian(A)))
    errors = [unless(issorted(values)), value_errors(operation, A, values, exact)]
    haskey(factors, :V) || return errors
    V = factors[:V]
    product = truncated ? A * V - V * Diagonal(D) : A - V * Diagonal(D) * V'
    return [errors; unless(has_gauge(V, ε)); relative(product, A); orthogonality(V)]
end

function triangular_errors(operation, A::Wide, factors::Dict{Symbol,Wide}, ::Float64)
    on_left = haskey(factors, :R)
    Q, R = on_left ? (factors[:Q], factors[:R]) : (Wide(factors[:Q]'), Wide(factors[:L]'))
    width = is_full(operation) ? size(Q, 1) : minimum(size(A))
    in_form = size(R, 1) == width && istriu(R) && diag(R) == abs.(diag(R))
    product = on_left ? A - Q * R : A - Wide((Q * R)')
    return [unless(in_form), relative(product, A), orthogonality(Q)]
end

function polar_errors(_, A::Wide, factors::Dict{Symbol,Wide}, ::Float64)
    P, on_left = factors[:P], haskey(factors, :W)
    W = factors[on_left ? :W : :Wh]
    negative = min.(eigvals(Hermitian(P)), 0)
    return [unless(ishermitian(P)), relative(Wide(transpose(negative)), A),
        relative(A - (on_left ? W * P : P * W), A), orthogonality(>(size(W)...) ? W : Wide(W'))]
end

"Each block's factors as `worst_residual` takes them, from a result of vectors."
function factors_per_block(operation, @nospecialize(result), @nospecialize(to_host))
    named = result isa NamedTuple ? pairs(result) :
        [(is_svd(operation) ? :S : :D) => result]
    lists = Pair{Symbol,Any}[pair for pair in named if pair.first != :error]
    return [Dict{Symbol,Any}(name => to_host(list[i]) for (name, list) in lists)
            for i in eachindex(lists[1].second)]
end

"Hold a `result` for a vector of host `blocks` to the contract. A failure lists the blocks."
function test_contract(operation, @nospecialize(blocks), @nospecialize(result);
    to_host=Array, lossy=false, labels=eachindex(blocks))
    factors, failed = factors_per_block(operation, result, to_host), []
    @test length(factors) == length(blocks)
    for i in eachindex(factors)
        worst = worst_residual(operation, blocks[i], factors[i]; lossy)
        worst <= THRESHOLD || push!(failed, (labels[i], size(blocks[i]), worst))
    end
    @test failed == []
end
