# A compiled program runs many times, and planning a table takes longer than running it. XLA does
# not tell us when a program ends, so the plans that were used longest ago make room.

"At most so many plans are kept, for descriptors of so many blocks' and options' bytes in all."
const MOST_PLANS, MOST_BYTES = 1024, 64 << 20

"A descriptor's digest, the samples in a job, and the device."
const Key = NTuple{4,Int}

struct Kept
    key::Key
    plan::Ptr{PlannedJob}
    bytes::Int
    users::Int
    last_use::UInt64
end

const NO_PLAN = Kept((0, 0, 0, 0), C_NULL, 0, 0, 0)
const KEPT, KEPT_LOCK = fill(NO_PLAN, MOST_PLANS), PollingLock()

function add_user!(slot::Int, change::Int)
    (; key, plan, bytes, users) = KEPT[slot]
    KEPT[slot] = Kept(key, plan, bytes, users + change, time_ns())
    return slot
end

"The slot of a kept plan, which stays until it is given back, or 0."
borrow_plan(key::Key) = exclusively(KEPT_LOCK) do
    slot = findfirst(kept -> kept.key === key, KEPT)
    return slot === nothing ? 0 : add_user!(slot, 1)
end

give_back(slot::Int) = exclusively(() -> (add_user!(slot, -1); nothing), KEPT_LOCK)

"Keep a new plan, and return its slot as `borrow_plan` does, or 0 if there is no room."
keep_plan(key::Key, plan::Ptr{PlannedJob}, bytes::Int) = exclusively(KEPT_LOCK) do
    while bytes <= MOST_BYTES
        free = findfirst(kept -> kept.plan == C_NULL, KEPT)
        if free !== nothing && sum(kept -> kept.bytes, KEPT) + bytes <= MOST_BYTES
            KEPT[free] = Kept(key, plan, bytes, 0, 0)
            return add_user!(free, 1)
        end
        oldest = 0
        for (slot, kept) in enumerate(KEPT)
            kept.plan != C_NULL && kept.users == 0 || continue
            (oldest == 0 || kept.last_use < KEPT[oldest].last_use) && (oldest = slot)
        end
        oldest == 0 && break
        CApi.free(KEPT[oldest].plan)
        KEPT[oldest] = NO_PLAN
    end
    return 0
end
