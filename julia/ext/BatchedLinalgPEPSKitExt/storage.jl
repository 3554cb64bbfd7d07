# PEPSKit has no back end to choose, so our steps run on `Routed` storage.

"`x` with `f` applied to each tensor in it."
map_tensors(f, x) = x
map_tensors(f, t::Union{TensorMap,DiagonalTensorMap}) = f(t)
map_tensors(f, x::Union{Tuple,NamedTuple,Array}) = map(part -> map_tensors(f, part), x)
map_tensors(f, env::CTMRGEnv) = CTMRGEnv(map_tensors(f, env.corners), map_tensors(f, env.edges))
map_tensors(f, network::InfiniteSquareNetwork) = InfiniteSquareNetwork(map_tensors(f, network.A))

with_buffer(d::DiagonalTensorMap, data) = DiagonalTensorMap(data, space(d, 1))
with_buffer(t::TensorMap{T,S,N₁,N₂}, data) where {T,S,N₁,N₂} =
    TensorMap{T,S,N₁,N₂,typeof(data)}(data, space(t))

map_buffers(f, x) = map_tensors(t -> with_buffer(t, f(t.data)), x)

routed(data) = data isa Vector ? Routed(data) : data
restored(data) = data isa Routed ? (data.is_borrowed ? Vector(data) : data.buffer) : data

miniature(t::TensorMap) = scramble!(similar(t, shrunk(space(t), 2)))
miniature(d::DiagonalTensorMap) =
    scramble!(DiagonalTensorMap{eltype(d.data)}(undef, shrunk(space(d, 1), 2)))

plain_step(network, env, alg) = PEPSKit.ctmrg_iteration(network, env, alg)

function routed_step(network, env, alg)
    result = with_spare_buffers() do
        PEPSKit.ctmrg_iteration(map_buffers(routed, network), map_buffers(routed, env), alg)
    end
    return map_buffers(restored, result)
end

const STORAGE = Hook(PEPSKit, "storage")

"The hooks that give buffers back, and the one of them or `STORAGE` that is being checked."
const LENDERS, ON_TRIAL, TRIAL_LOCK = Hook[], Ref{Union{Hook,Nothing}}(nothing), ReentrantLock()

"A `hook` on trial spoils the buffer instead, so that it shows if PEPSKit still reads that."
function release(data::Routed, hook::Hook)
    tried = ON_TRIAL[]
    tried === nothing && !is_lost(hook) && give_back(data)
    tried === hook && data.is_borrowed && fill!(data, NaN)
    return nothing
end

"Whether a `step` on miniatures is finite, with this `hook` on trial."
function survives(step, hook::Hook, network, env, alg)
    after, _ = @lock TRIAL_LOCK try
        ON_TRIAL[] = hook
        step(map_tensors(miniature, network), map_tensors(miniature, env), alg)
    finally
        ON_TRIAL[] = nothing
    end
    return all(isfinite ∘ norm, after.corners) && all(isfinite ∘ norm, after.edges)
end

"The first time for these types, that checks the storage and each hook that reuses it."
function can_route(arguments...)
    kind = typeof(arguments)
    is_routable(hook, control) = passes(() -> survives(routed_step, hook, arguments...), hook, kind,
        () -> survives(control, STORAGE, arguments...))
    is_routable(STORAGE, plain_step) || return false
    foreach(hook -> is_routable(hook, routed_step), LENDERS)
    return true
end
