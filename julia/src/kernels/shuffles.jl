# Between runs of consecutive numbers in memory and registers that hold one number of each run.
# Left to itself, LLVM builds these from single lanes, and takes three times as long.

function shuffling_call(N::Int, T::Type, lanes)
    given, count, mask = llvm_type(N, T), length(lanes), join(("i32 $l" for l in lanes), ", ")
    return llvm_call("""
        %r = shufflevector $given %0, $given %1, <$count x i32> <$mask>
        ret $(llvm_type(count, T)) %r""", Lanes{count,T}, :a => Lanes{N,T}, :b => Lanes{N,T})
end

"Lanes of `a` followed by `b`: so many, from `first` on in steps of `step`, counted from 0."
@generated shuffle(a::Lanes{N,T}, b::Lanes{N,T}, ::Val{count}, ::Val{first},
    ::Val{step}) where {N,T,count,first,step} =
    shuffling_call(N, T, range(first; step, length=count))

"The lower (0) or upper (1) halves of `a` and `b`, lane by lane in turn."
@generated interleave(a::Lanes{N,T}, b::Lanes{N,T}, ::Val{half}) where {N,T,half} =
    shuffling_call(N, T, [half * N ÷ 2 + l ÷ 2 + l % 2 * N for l in 0:N-1])

"Code for the addresses of the pieces that make up register `k` of all runs, one after another."
function run_pieces(N::Int, run::Int, k::Int, T::Type)
    piece = min(N, run)
    starts = (k-1)*N:piece:k*N-1
    return [:(Ptr{Lanes{$piece,$T}}($(Symbol(:run, s ÷ run + 1)) + $(s % run * sizeof(T))))
            for s in starts]
end

joined(x::Lanes) = x
@inline joined(a::Lanes{N}, b::Lanes{N}) where {N} = shuffle(a, b, Val(2N), Val(0), Val(1))
@inline joined(a, b, c, d) = joined(joined(a, b), joined(c, d))

run_addresses(N::Int) = [:($(Symbol(:run, l)) = @inline at($l)) for l in 1:N]

"""
So many registers of type `V`, whose lanes `l` are the consecutive numbers at the address `at(l)`.
Taking the even lanes of a sequence before the odd ones, again and again, transposes it.
"""
@generated function load_runs(at::F, ::Type{V}, ::Val{count}) where {F,V,count}
    N, run = lane_count(V), count * planes(V)
    xs = [Symbol(:x, k) for k in 1:run]
    loads = [:(joined($((:(unsafe_load($p)) for p in run_pieces(N, run, k, float_type(V)))...)))
             for k in 1:run]
    unshuffled = [:(shuffle($(xs[k]), $(xs[k+1]), Val($N), Val($first), Val(2)))
                  for first in 0:1 for k in 1:2:run]
    rounds = fill(:(($(xs...),) = ($(unshuffled...),)), trailing_zeros(run))
    numbers = V <: Real ? xs : [:(Complex($(xs[2c-1]), $(xs[2c]))) for c in 1:count]
    return Expr(:block, Expr(:meta, :inline), run_addresses(N)..., :(($(xs...),) = ($(loads...),)),
        rounds..., :(return ($(numbers...),)))
end

"The reverse of `load_runs`."
@generated function store_runs!(at::F, numbers::NTuple{count,V}) where {F,count,V}
    N, run = lane_count(V), count * planes(V)
    xs, piece = [Symbol(:x, k) for k in 1:run], min(N, run)
    parts = [:($part(numbers[$c])) for c in 1:count for part in (:real, :imag)[1:planes(V)]]
    shuffled = [:(interleave($(xs[k]), $(xs[k+run÷2]), Val($half)))
                for k in 1:run÷2 for half in 0:1]
    rounds = fill(:(($(xs...),) = ($(shuffled...),)), trailing_zeros(run))
    stores = [:(unsafe_store!($p, shuffle($x, $x, Val($piece), Val($((i - 1) * piece)), Val(1))))
              for (k, x) in enumerate(xs)
              for (i, p) in enumerate(run_pieces(N, run, k, float_type(V)))]
    return Expr(:block, Expr(:meta, :inline), run_addresses(N)..., :(($(xs...),) = ($(parts...),)),
        rounds..., stores..., :(return nothing))
end
