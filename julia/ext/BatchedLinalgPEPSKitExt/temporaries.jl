# PEPSKit names its largest intermediates, so TensorOperations leaves them to the collector. These
# methods run PEPSKit's own, and give the buffers back once nothing reads them any more.

const RoutedMap{N₁,N₂} = TensorMap{T,S,N₁,N₂,Routed{T}} where {T,S}
const RoutedEnv = CTMRGEnv{<:RoutedMap}

"`f()`, of which only the result outlives the call."
function with_temporaries(f::F, hook::Hook) where {F}
    result, loans = with_loans(f)
    copied = map_buffers(data -> data isa Routed && data.is_borrowed ? copy(data) : data, result)
    foreach(loan -> release(loan, hook), loans)
    return copied
end

"Run `define(hook)` for a new hook that gives buffers back."
function attach_lender(define, name::String)
    hook = last(push!(LENDERS, Hook(PEPSKit, name)))
    attach(() -> define(hook), hook)
end

# The corner stays on loan, until one of the last two hooks of this file is done with it.
attach_lender("EnlargedCorner") do hook
    general = Tuple{PEPSKit.EnlargedCorner}
    require_method(TensorMap, general)
    @eval function TensorKit.TensorMap(Q::PEPSKit.EnlargedCorner{<:RoutedMap})
        corner, loans = with_loans(() -> invoke(TensorMap, $general, Q))
        foreach(loan -> loan === corner.data || release(loan, $hook), loans)
        outer = current_loans()
        outer === nothing || push!(outer, corner.data)
        return corner
    end
end

# The other three edges are rotated into this one.
attach_lender("renormalize_west_edge") do hook
    general = Tuple{PEPSKit.CTMRG_PEPS_EdgeTensor,Any,Any,PEPSKit.PEPSSandwich}
    require_method(PEPSKit.renormalize_west_edge, general)
    @eval PEPSKit.renormalize_west_edge(edge::RoutedMap{3,1}, P_left, P_right,
        site::PEPSKit.PEPSSandwich) = with_temporaries($hook) do
        invoke(PEPSKit.renormalize_west_edge, $general, edge, P_left, P_right, site)
    end
end

attach_lender("renormalize_simultaneously") do hook
    require_method(PEPSKit.renormalize_simultaneously, NTuple{4,Any})
    @eval function PEPSKit.renormalize_simultaneously(corners::Array{<:RoutedMap}, projectors,
        network, env)
        renormalized = invoke(PEPSKit.renormalize_simultaneously, NTuple{4,Any}, corners,
            projectors, network, env)
        foreach(corner -> release(corner.data, $hook), corners)
        return renormalized
    end
end

attach_lender("sequential_projectors") do hook
    for Kind in (HalfInfiniteProjector, FullInfiniteProjector)
        general = Tuple{NTuple{3,Int},Any,CTMRGEnv,Kind}
        require_method(PEPSKit.sequential_projectors, general)
        @eval PEPSKit.sequential_projectors(place::NTuple{3,Int}, network, env::RoutedEnv,
            alg::$Kind) = with_temporaries($hook) do
            invoke(PEPSKit.sequential_projectors, $general, place, network, env, alg)
        end
    end
end
