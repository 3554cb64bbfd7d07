# Which blocks count as Hermitian. A back end factors the Hermitian part of every block and measures
# what that left out. The verdict comes afterwards, because it depends on the other blocks.

"A defect below so many ε of its group's largest entry is noise, as in a sector that is empty."
const NOISE_ULPS = 50

function refuse_unhermitian!(batch::Batch, job::Job)
    asymmetries, groups = batch.asymmetries, option(job, :groups)
    any(asymmetry -> asymmetry.defect > 0, asymmetries) || return
    rounding = allocate(job.allocations, Float64, job.settings.groups; zeroed=true)
    for (block, asymmetry) in enumerate(asymmetries)
        group = entry(groups, block, 1)
        rounding[group] = max(rounding[group], asymmetry.rounding)
    end
    for (block, asymmetry) in enumerate(asymmetries)
        asymmetry.defect > NOISE_ULPS * rounding[entry(groups, block, 1)] &&
            (batch.status[block] = NOT_HERMITIAN)
    end
end

asymmetry_bytes(batch::Batch) =
    batch.options.form.is_hermitian * (sizeof(Asymmetry) + sizeof(Float64)) * length(batch.inputs)
