# Which blocks eigh refuses. A back end factors the Hermitian part of every block and measures what
# that left out. The verdict comes afterwards, because it depends on the other blocks.

"A defect below so many ε of its group's largest entry is noise, as in a sector that is empty."
const NOISE_ULPS = 50

function refuse_unhermitian!(job::Job, rule::Rule)
    (; asymmetries) = job
    any(own -> own.defect > 0, asymmetries) || return
    rounding = allocate(job.allocations, Float64, max(length(rule.maxrank), 1); zeroed=true)
    for (block, own) in enumerate(asymmetries)
        rounding[group_of(rule, block)] = max(rounding[group_of(rule, block)], own.rounding)
    end
    for (block, own) in enumerate(asymmetries)
        own.defect > NOISE_ULPS * rounding[group_of(rule, block)] &&
            (job.status[block] = NOT_HERMITIAN)
    end
end
