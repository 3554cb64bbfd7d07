# From keywords to a job's settings and options, by the operation's description.

function number(name::Symbol, value; positive=false)
    value === nothing && !positive && return UNSET
    value isa Real && (positive ? 0 < value < Inf : value >= 0) && return Float64(value)
    kind = positive ? "positive, finite" : "nonnegative"
    refuse("$name must be a $kind number, not $(repr(value))")
end

broadening_in(keywords::Dict) = number(:broadening, get(keywords, :broadening, nothing))

"The position of `value` among the `choices`, counted from 0."
function choice(name::Symbol, value, choices)
    wanted = value isa Union{AbstractString,Char} ? Symbol(value) : value
    position = findfirst(isequal(wanted), choices)
    position === nothing &&
        refuse("$name must be one of $(join(repr.(choices), ", ")), not $(repr(value))")
    return position - 1
end

"More than any machine has cores for."
const MOST_THREADS = 4096

"A call's keywords, checked. `labels` names the groups, if there are any."
struct Keywords
    driver::Int
    threads::Int
    gives_nan::Bool
    padded::Bool
    tables::Vector{Vector{Int}}
    labels::Union{Vector,Nothing}
end

function Keywords(description::Description, container, count::Int, given::Dict{Symbol,Any})
    for name in keys(given)
        takes(description, name) || refuse("$name is not a keyword here; this function has ",
            join((own.name for own in description.options), ", "))
    end
    broadening_in(given)
    threads = something(get(given, :threads, nothing), Threads.nthreads())
    threads isa Integer && threads >= 1 ||
        refuse("threads must be a positive integer, not $(repr(threads))")
    # The core answers an unknown driver with those that the function has.
    driver = findfirst(own -> own.first === Symbol(get(given, :driver, :auto)), description.drivers)
    groups = get(given, :groups, nothing)
    groups = groups === nothing ? nothing : per_block(container, count, groups, "groups")
    table(own) = option_table(own, given[own.name], container, count, groups)
    tables = Vector{Int}[haskey(given, own.name) ? table(own) : [] for own in description.options]
    return Keywords(something(driver, 0), min(threads, MOST_THREADS),
        choice(:on_error, get(given, :on_error, :raise), (:raise, :nan)) == 1,
        get(given, :padded, false) == true, tables, groups === nothing ? nothing : unique(groups))
end

takes(description::Description, name::Symbol) =
    name in (:driver, :threads, :on_error, :broadening) ||
    any(own -> own.name === name, description.options)

"`groups` has each block's label, or is `nothing`."
function option_table((; name, kind, choices)::Option, value, container, count::Int, groups)
    kind == CHOICE && return [choice(name, value, choices)]
    value === nothing && return Int[]
    kind == INTEGERS && return vec(collect(Int, value))
    if kind == GROUPS
        positions = Dict(label => position for (position, label) in enumerate(unique(groups)))
        return Int[positions[label] for label in groups]
    end
    absent(label) = refuse("$name has no entry for group $(repr(label))")
    by_label(labels) = [get(() -> absent(label), value, label) for label in labels]
    values = if kind == NUMBER || (kind != WEIGHTS && value isa Number)
        [value]
    elseif kind == PER_GROUP
        value isa AbstractDict && groups === nothing &&
            refuse("$name can be a dictionary only with groups")
        value isa AbstractDict ? by_label(unique(groups)) : [value]
    elseif kind == PER_BLOCK && value isa AbstractDict && groups !== nothing &&
           !(container isa Keyed && all(key -> haskey(value, key), container.keys))
        by_label(groups)
    else
        per_block(container, count, value, string(name))
    end
    return Int[reinterpret(Int, number(name, x; positive=kind == WEIGHTS)) for x in values]
end
