# From whole factors on the host to what a decision keeps of them: cut, normalized, absorbed and
# padded. keep.cu does the same on a GPU.

"Where the kept factors go, and how they are scaled."
struct Delivery
    outputs::Factors    # without any padding
    rule::Rule
    divisors::Span{Norm}
    status::Span{Status}
end

"Have the outputs made for the ranks that were decided."
function Delivery(caller::Caller, job::Job, rule::Rule, divisors::Span{Norm})
    outputs = provide_kept!(caller, job, rule)
    return Delivery(rule.pads ? without_padding(outputs, job) : outputs, rule, divisors,
        job.results.status)
end

"Zero the padded `outputs`, and return their parts that take what is kept."
function without_padding(outputs::Factors, job::Job)
    require_room(outputs, job)
    return Factors(map(FACTOR_ROLES) do factor
        parts = keep(job.allocations, outputs[factor])
        for (block, view) in enumerate(parts)
            with_eltype(T -> fill_view!(T, view, 0.0), factor_dtype(job.settings.dtype, factor))
            parts[block] = leading_part(view, factor, job.results.ranks[block])
        end
        parts
    end...)
end

"Fill the outputs of a `block` from the factors of number `from` in `source`."
function copy_kept!(::Type{T}, delivery::Delivery, block::Int, source::Factors, from::Int) where {T}
    delivery.status[block] == SUCCESS || return
    (; outputs, rule), R = delivery, real(T)
    values, divisor = outputs.values[block], delivery.divisors[group_of(rule, block)]
    for j in 1:values.rows
        value = R(normalized(unsafe_load(address(R, source.values[from], j)), divisor))
        unsafe_store!(address(R, values, j), value)
        for factor in (LEFT_VECTORS, RIGHT_VECTORS)
            isempty(source[factor]) || copy_column!(T, by_columns(outputs[factor][block], factor),
                by_columns(source[factor][from], factor), j, share(value, power_of(rule, factor)))
        end
    end
end

@inline function copy_column!(::Type{T}, target::View, source::View, j::Int, factor) where {T}
    target === source && factor == 1 && return
    @plain for i in 1:target.rows
        unsafe_store!(address(T, target, i, j), factor * unsafe_load(address(T, source, i, j)))
    end
end
