# PEPSKit names its largest intermediates, so TensorOperations leaves them to the collector. These
# methods run PEPSKit's own, and give the buffers back once nothing reads them any more.

const RoutedMap{N₁,N₂} = TensorMap{T,S,N₁,N₂,Routed{T}} where {T,S}
const RoutedEnv = CTMRGEnv{<:RoutedMap}

"`f()`, of which only the result outlives the call."
function with_temporaries(f::F) where {F}
    result, loans = with_loans(f)
    copied = map_buffers(data -> data isa Routed && data.is_borrowed ? copy(data) : data, result)
    foreach(give_back, loans)
    return copied
end

# The corner stays on loan, until one of the last two methods of this file is done with it.
function TensorKit.TensorMap(Q::EnlargedCorner{<:RoutedMap})
    corner, loans = with_loans(() -> invoke(TensorMap, Tuple{EnlargedCorner}, Q))
    foreach(loan -> loan === corner.data || give_back(loan), loans)
    outer = current_loans()
    outer === nothing || push!(outer, corner.data)
    return corner
end

# The other three edges are rotated into this one.
function PEPSKit.renormalize_west_edge(edge::RoutedMap{3,1}, P_left, P_right,
    site::PEPSKit.PEPSSandwich)
    general = Tuple{PEPSKit.CTMRG_PEPS_EdgeTensor,Any,Any,PEPSKit.PEPSSandwich}
    return with_temporaries() do
        invoke(PEPSKit.renormalize_west_edge, general, edge, P_left, P_right, site)
    end
end

function PEPSKit.renormalize_simultaneously(corners::Array{<:RoutedMap}, projectors, network, env)
    renormalized = invoke(PEPSKit.renormalize_simultaneously, NTuple{4,Any}, corners, projectors,
        network, env)
    foreach(corner -> give_back(corner.data), corners)
    return renormalized
end

for Kind in (HalfInfiniteProjector, FullInfiniteProjector)
    @eval function PEPSKit.sequential_projectors(place::NTuple{3,Int}, network, env::RoutedEnv,
        alg::$Kind)
        general = Tuple{NTuple{3,Int},Any,CTMRGEnv,$Kind}
        return with_temporaries() do
            invoke(PEPSKit.sequential_projectors, general, place, network, env, alg)
        end
    end
end
