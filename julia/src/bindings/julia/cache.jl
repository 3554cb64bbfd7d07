# Plans that are kept for later calls, within a bound on memory.

mutable struct CacheEntry
    const value::Any
    bytes::Int
    last_use::Int
end

"It holds at most `limit` bytes, as `held_bytes` counts them, and drops what was used longest ago."
mutable struct BoundedCache
    const entries::Dict{Any,CacheEntry}
    const lock::ReentrantLock
    const limit::Int
    bytes::Int
    uses::Int
end

BoundedCache(limit::Int) = BoundedCache(Dict{Any,CacheEntry}(), ReentrantLock(), limit, 0, 0)

"The one cache of the package and its extensions."
const PLAN_CACHE = BoundedCache(256 << 20)

"Roughly what an entry of a `BoundedCache` keeps alive."
function held_bytes end

function Base.get!(make::Function, cache::BoundedCache, key)
    return @lock cache.lock begin
        entry = @something get(cache.entries, key, nothing) add_entry!(cache, key, make())
        entry.last_use = cache.uses += 1
        entry.value
    end
end

"An entry that exceeds the limit on its own is not kept, and drops no other."
function add_entry!(cache::BoundedCache, key, value)
    entry = CacheEntry(value, held_bytes(value)::Int, 0)
    entry.bytes > cache.limit && return entry
    # An eighth more is freed, so that a full cache is not sorted for each new entry.
    cache.bytes + entry.bytes > cache.limit &&
        shrink!(cache, cache.limit - cache.limit ÷ 8 - entry.bytes)
    cache.bytes += entry.bytes
    return cache.entries[key] = entry
end

"Count so many more `bytes` for the entry under this `key`, if it is still there."
function grow!(cache::BoundedCache, key, bytes::Int)
    @lock cache.lock begin
        entry = @something get(cache.entries, key, nothing) return
        entry.bytes += bytes
        cache.bytes += bytes
        entry.bytes > cache.limit && (cache.bytes -= pop!(cache.entries, key).bytes)
        cache.bytes > cache.limit && shrink!(cache, cache.limit - cache.limit ÷ 8)
    end
    return
end

"Drop the entries that were used longest ago, until at most so many `bytes` are left."
function shrink!(cache::BoundedCache, bytes::Int)
    last_dropped = 0
    for entry in sort!(collect(values(cache.entries)); by=entry -> entry.last_use)
        cache.bytes > bytes || break
        cache.bytes -= entry.bytes
        last_dropped = entry.last_use
    end
    filter!(pair -> pair.second.last_use > last_dropped, cache.entries)
end
