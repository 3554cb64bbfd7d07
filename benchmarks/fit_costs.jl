# Measures lane groups and single blocks, and prints the COST_MODELS of each operation's cpu.jl.
#
#     julia --project benchmarks/fit_costs.jl

using BatchedLinalg: EIGH_FULL, EIGH_VALS, QR_COMPACT, SVD_COMPACT, SVD_VALS, dtype_of
using BatchedLinalg.Jobs: View, AUTO, NOBODY, allocate, column_major, with_allocations
using BatchedLinalg.Operations.Factorizations: Batch, HostTuning, Options, BOTH_TRIANGLES,
    cost_terms, factor_on_cpu!, fits_lanes, lane_count, lanes_area, most_lane_rows, plan_batch,
    stage_outputs!, staging_bytes
using Random: Xoshiro

include("fit_weights.jl")

const SIDES = (1, 2, 3, 4, 6, 8, 12, 16, 20, 24, 32, 48, 64, 96, 160, 256)
const OPERATIONS = (SVD_COMPACT, SVD_VALS, EIGH_FULL, EIGH_VALS, QR_COMPACT)

function shapes(operation)
    squares = [(n, n) for n in SIDES]
    operation.form.is_hermitian && return squares
    tall = [(m, n) for n in (1, 2, 4, 8, 16) for m in (3n, 64, 256)]
    return operation.form.has_values ? [squares; tall] : [squares; tall; reverse.(tall)]
end

"The least nanoseconds per group, over a few calls on groups of `width` Gaussian blocks."
function measure(::Type{T}, options, family, m, n, width) where {T}
    groups = clamp(4096 ÷ (m * n * width), 1, 32)
    blocks = randn(Xoshiro(1), T, n, m, groups * width)
    options.form.is_hermitian && (blocks .+= conj(permutedims(blocks, (2, 1, 3))))
    return GC.@preserve blocks with_allocations() do allocations
        inputs = allocate(allocations, View, size(blocks, 3))
        for i in eachindex(inputs)
            data = pointer(blocks, (i - 1) * m * n + 1)
            inputs[i] = transpose(column_major(data, n, m, sizeof(T)))
        end
        batch = Batch(options, inputs, allocations)
        stage_outputs!(batch, allocate(allocations, UInt8, staging_bytes(batch)).data)
        seconds = minimum(1:4) do _
            with_allocations() do scratch
                call = Batch(options, inputs, batch.outputs, batch.status, scratch)
                @elapsed factor_on_cpu!(family, NOBODY, call, plan_batch(family, call))
            end
        end
        1e9 * seconds / groups
    end
end

fit(shapes, times) = fit_weights([cost_terms(m, n) for (m, n) in shapes], times)

"The shapes of one model, and a time for each."
function measure_all(::Type{T}, operation, lanes::Bool) where {T}
    options = Options(operation.form, dtype_of(T), AUTO, 1, true, BOTH_TRIANGLES, false)
    tuning = lanes ? HostTuning(lanes_penalty=0) : HostTuning(lanes_side=0)
    family, area = typeof(operation.family)(tuning), lanes_area(options, tuning)
    width = lanes ? lane_count(options.dtype, tuning) : 1
    fits((m, n)) = !lanes || (fits_lanes(area, tuning, m, n) && m <= most_lane_rows(family))
    cases = filter(fits, shapes(operation))
    return cases, [measure(T, options, family, m, n, width) for (m, n) in cases]
end

function print_models(rounds=5)
    rows = [(T, operation) for operation in OPERATIONS for T in (Float64, ComplexF64)]
    # Whole rounds, so that a slow moment of the machine spoils no shape for good.
    runs = [[measure_all(row..., lanes) for row in rows, lanes in (true, false)] for _ in 1:rounds]
    for (i, (T, operation)) in enumerate(rows)
        models = ntuple(j -> fit(runs[1][i, j][1], min.((run[i, j][2] for run in runs)...)), 2)
        println(replace(string(models), r"\.0\b" => ""), ",  # $(operation.description.name) $T")
    end
end

print_models()
