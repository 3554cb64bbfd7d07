# ln Z per site of the 2D Ising model, by CTMRG with Z2 blocks.
#
#     julia --project examples/ctmrg_ising.jl --beta 0.4 --chi 32
#
# One corner C and one edge T, a matrix for each value of its bond, surround the tensor
# site[up, left, down, right]. For brevity they are dense, and each index carries a parity.

using BatchedLinalg
using LinearAlgebra

const TOLERANCE = 1e-10
const MAX_STEPS = 5000
const BOND = 1:2

"A bond weighs cosh(β) (1 + tanh(β) s s'), and its index picks the term. Omits cosh(β)."
function site_tensor(β)
    odd_bonds = [count(==(2), Tuple(index)) for index in CartesianIndices((2, 2, 2, 2))]
    return [iseven(n) ? 2tanh(β)^(n ÷ 2) : 0.0 for n in odd_bonds]
end

"The corner and the edge with one more site. Their new indices are pairs (bond, old)."
function enlarge(C, T, site)
    corner = sum(kron(site[u, l, :, :], T[l] * C * T[u]) for u in BOND, l in BOND)
    edge = [sum(kron(site[:, l, :, r], T[l]) for l in BOND) for r in BOND]
    return corner, edge
end

"ln Z / N, from rings around one site, around one bond and around nothing."
function log_z_per_site(C, T, site)
    around_site = sum(site[index] * tr(prod(C * T[s] for s in Tuple(index)))
                      for index in CartesianIndices(site))
    around_bond = sum(tr((C * C * T[s])^2) for s in BOND)
    return log(around_site * tr(C^4) / around_bond^2)
end

function ctmrg(site, χ)
    C, T, parities = ones(1, 1), [ones(1, 1), zeros(1, 1)], [0]     # free spins
    spectrum = zeros(χ)
    for step in 1:MAX_STEPS
        corner, edge = enlarge(C, T, site)
        parities = [parities; 1 .- parities]
        even, odd = findall(iseven, parities), findall(isodd, parities)

        # Both parities compete for the χ states. In the ordered phase they come in pairs.
        D, V = batched_eigh_trunc([corner[even, even], corner[odd, odd]];
            maxrank=χ, rtol=1e-14, multiplet_tol=1e-6)

        parities = [fill(0, length(D[1])); fill(1, length(D[2]))]
        P = zeros(size(corner, 1), length(parities))
        P[even, findall(iseven, parities)], P[odd, findall(isodd, parities)] = V
        values = normalize([D[1]; D[2]])
        C, T = diagm(values), [P' * part * P for part in edge]
        T /= norm(T)
        previous, spectrum = spectrum, [sort(abs.(values); rev=true); zeros(χ - length(values))]
        change = norm(spectrum - previous)
        step % 20 == 1 && println(stderr, "step $step  change $change")
        change < TOLERANCE && return log_z_per_site(C, T, site)
    end
    println(stderr, "not converged after $MAX_STEPS steps")
    return log_z_per_site(C, T, site)
end

function main(arguments)
    options = Dict("--beta" => "0.4", "--chi" => "32")
    for i in 2:2:length(arguments)
        options[arguments[i-1]] = arguments[i]
    end
    β = something(tryparse(Float64, options["--beta"]), NaN)
    χ = something(tryparse(Int, options["--chi"]), 0)
    if isodd(length(arguments)) || length(options) > 2 || !(0 <= β < Inf) || χ < 1
        println(stderr, "usage: ctmrg_ising.jl [--beta B] [--chi N], with B ≥ 0 and N ≥ 1")
        exit(2)
    end
    log_cosh = β + log1p(exp(-2β)) - log(2)
    println("log_z ", ctmrg(site_tensor(β), χ) + 2log_cosh)
end

main(ARGS)
