# `truncspace` as a limit for each block. The type of that strategy is private.

const SpaceStrategy = TensorKit.Factorizations.TruncationSpace{<:Any,typeof(abs)}

let V = TensorKit.ComplexSpace(2)
    largest, smallest = TensorKit.truncspace(V), TensorKit.truncspace(V; rev=false)
    largest isa SpaceStrategy && largest.space == V && largest.rev && !smallest.rev ||
        error("its fields mean something else")
end

function limits_of(strategy::SpaceStrategy, t::Union{TensorMap,UnitProduct})
    strategy.rev && sectortype(strategy.space) === sectortype(t) || return nothing
    return Limits(block_maxrank=Int[dim(strategy.space, c) for c in blocksectors(t)])
end

limits_for(::EighTrunc, strategy::SpaceStrategy, t) = limits_of(strategy, t)
