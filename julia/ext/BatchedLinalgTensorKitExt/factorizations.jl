# The core reads and writes views of the tensors' own buffers. An adjoint needs no method here,
# since TensorKit factors its parent instead.

const Tensors = AbstractArray{<:AbstractTensorMap}

"Whether the `tensors` can share a call. Otherwise each takes its own."
can_join(tensors) = !isempty(tensors) && all(t -> t isa TensorMap{<:BlasFloat}, tensors) &&
    allequal(map(t -> (sectortype(t), TensorKit.storagetype(t)), tensors))

"What an error calls a block: its sector, and in an array also the position of its tensor."
block_name(::Tuple, _, sector) = sector
block_name(::AbstractArray, position::Int, sector) = (position, sector)

"`name => block` for each `(position, sector)` in `places`."
named_blocks(tensors, places) =
    [block_name(tensors, i, c) => block(tensors[i], c) for (i, c) in places]

"The `(position, sector)` of each block, where `sectors(position)` lists those of a tensor."
function block_places(sectors, tensors)
    places = Tuple{Int,sectortype(first(tensors))}[]
    foreach(i -> foreach(c -> push!(places, (i, c)), sectors(i)), 1:length(tensors))
    return places
end

"For each factor, a view per block. `outs` has the factors of each tensor."
factor_views(outs, places) =
    ntuple(k -> [block(outs[i][k], c) for (i, c) in places], Val(length(first(outs))))

as_tuple(out) = out isa Union{AbstractTensorMap,AbstractVector{<:Number}} ? (out,) : Tuple(out)

function factor_tensors!(f!::F, tensors, given, alg::Batched) where {F}
    (f! === MAK.eigh_full! || f! === MAK.eigh_vals!) && foreach(checksquare, tensors)
    outs = map(as_tuple, given)
    # A square factor also has blocks in the sectors that only one side of the tensor has.
    places = block_places(tensors) do i
        union(blocksectors(tensors[i]), map(blocksectors, outs[i])...)
    end
    factor_blocks!(f!, named_blocks(tensors, places), factor_views(outs, places), alg)
    return given
end

"`f` on each of the `tensors`, whose factors `f!` fills."
function factor_each(f::F, f!::G, tensors::Tensors, alg::Batched) where {F,G}
    singly(tensors) = map(t -> f(t, alg), tensors)
    jointly(tensors) = can_join(tensors) ?
        factor_tensors!(f!, tensors, map(t -> MAK.initialize_output(f!, t, alg), tensors), alg) :
        singly(tensors)
    return shortcut(jointly, singly, tensors)
end

for f in BatchedLinalg.ALGORITHM_FUNCTIONS
    f! = Symbol(f, :!)
    # TensorKit leaves the adjoint to these three as it is.
    Map = f in (:svd_vals, :eigh_full, :eigh_vals) ? Union{TensorMap,AdjointTensorMap} : TensorMap
    @eval begin
        MAK.$f!(t::$Map, out, alg::Batched) = only(factor_tensors!(MAK.$f!, (t,), (out,), alg))

        # The input is left alone, so it needs no copy.
        MAK.$f(t::TensorMap{<:BlasFloat}, alg::Batched) = MAK.$f!(t, alg)

        MAK.$f(tensors::Tensors, alg::Batched) = factor_each(MAK.$f, MAK.$f!, tensors, alg)
        MAK.$f!(tensors::Tensors, alg::Batched) = MAK.$f(tensors, alg)

        # For a diagonal map, TensorKit's own method only sorts and takes signs.
        MAK.initialize_output(::typeof(MAK.$f!), d::DiagonalTensorMap, ::Batched) =
            MAK.initialize_output(MAK.$f!, d, MAK.default_algorithm(MAK.$f!, d))

        function MAK.$f!(d::DiagonalTensorMap, out, ::Batched)
            all(isfinite, d.data) || batched_svd_vals(collect(blocks(d)))   # throws
            return MAK.$f!(d, out, MAK.default_algorithm(MAK.$f!, d))
        end
    end
end
