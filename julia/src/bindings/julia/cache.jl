# Plans that are kept for later calls, within a bound on memory.

"All entries are dropped once they would exceed `limit` bytes, as `held_bytes` counts them."
mutable struct BoundedCache
    const entries::Dict{Any,Any}
    const lock::ReentrantLock
    const limit::Int
    bytes::Int
end

BoundedCache(limit::Int) = BoundedCache(Dict{Any,Any}(), ReentrantLock(), limit, 0)

"Roughly what an entry of a `BoundedCache` keeps alive."
function held_bytes end

function Base.get!(make::Function, cache::BoundedCache, key)
    return @lock cache.lock get!(cache.entries, key) do
        made = make()
        bytes = held_bytes(made)::Int
        (cache.bytes += bytes) > cache.limit && (empty!(cache.entries); cache.bytes = bytes)
        made
    end
end
