# Which blocks count as Hermitian. A back end factors the Hermitian part of every block and measures
# what that left out. The verdict comes afterwards, because it depends on the other blocks.

"A defect below so many ε of its group's largest entry is noise, as in a sector that is empty."
const NOISE_ULPS = 50

function refuse_unhermitian!(batch::Batch, job::Job)
    asymmetries, groups = batch.asymmetries, option(job, :groups)
    any(own -> own.defect > 0, asymmetries) || return
    rounding = allocate(job.allocations, Float64, job.settings.groups; zeroed=true)
    for (block, own) in enumerate(asymmetries)
        rounding[entry(groups, block, 1)] = max(rounding[entry(groups, block, 1)], own.rounding)
    end
    for (block, own) in enumerate(asymmetries)
        own.defect > NOISE_ULPS * rounding[entry(groups, block, 1)] &&
            (batch.status[block] = NOT_HERMITIAN)
    end
end

asymmetry_bytes(batch::Batch) =
    batch.options.form.is_hermitian * (sizeof(Asymmetry) + sizeof(Float64)) * length(batch.inputs)
