# The reduction of a panel to Hessenberg form, which is zero below its first subdiagonal.

"""
A = Z H Zᴴ. `H` starts as A, and `Z` as the identity, or without columns if it is not wanted. `v` is
scratch for a reflector.
"""
function reduce_to_hessenberg!(H::Panel{T,V}, Z::Panel{T,V}, v::Column{V}) where {T,V}
    n = H.cols
    for k in 1:n-2
        below = covering(V, k + 1, n)
        @plain for p in below
            v[p] = register(column(H, k), p)
        end
        β, τ = make_reflector!(v, k + 1, n)
        @plain for i in k+1:n
            H[i, k] = T(i == k + 1 ? β : zero(β))
        end
        for j in k+1:n
            x = column(H, j)
            step = splat(V, -conj(τ) * inner(v, x, below))
            @plain for p in below
                x[p] = madd(register(v, p), step, register(x, p))
            end
        end
        reflect_from_right!(H, v, τ, k + 1)
        Z.cols > 0 && reflect_from_right!(Z, v, τ, k + 1)
    end
end

"`X = X (I - τ v vᴴ)`, for a `v` that is zero above row `first`."
function reflect_from_right!(X::Panel{T,V}, v::Column{V}, τ::T, first::Int) where {T,V}
    for p in 1:register_of(V, X.rows)
        odd = even = zero(V)
        @plain for j in first:X.cols
            odd, even = even, madd(register(column(X, j), p), splat(V, v[j]), odd)
        end
        step = (odd + even) * splat(V, -τ)
        @plain for j in first:X.cols
            column(X, j)[p] = madd(step, splat(V, conj(v[j])), register(column(X, j), p))
        end
    end
end
