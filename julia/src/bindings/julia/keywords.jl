# From keywords to a job's settings and options, by the operation's description.

function number(name::Symbol, value; positive=false)
    value === nothing && !positive && return UNSET
    value isa Real && (positive ? 0 < value < Inf : value >= 0) && return Float64(value)
    kind = positive ? "positive, finite" : "nonnegative"
    refuse("$name must be a $kind number, not $(repr(value))")
end

broadening_in(keywords::Dict) = number(:broadening, get(keywords, :broadening, nothing))

"The powers of the values that the left and the right vectors absorb."
powers_in(keywords::Dict) = POWERS[choice(:absorb, get(keywords, :absorb, nothing), ABSORB)+1]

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

function thread_count(threads)
    threads === nothing && return Threads.nthreads()
    threads isa Integer && threads >= 1 ||
        refuse("threads must be a positive integer, not $(repr(threads))")
    return Int(min(threads, MOST_THREADS))
end

"The label of each block's group, or `nothing` if there are no groups."
function block_labels(container, count::Int, keywords::NamedTuple)
    groups = get(keywords, :groups, nothing)
    return groups === nothing ? nothing : per_block(container, count, groups, "groups")
end

"A job with these `keywords`, for `count` blocks in its first input and `others` in the rest."
function new_job(allocations::Allocations, description::Description, container, count::Int,
    others::Int, dtype::DType, device::Device, keywords::NamedTuple)
    check_names(description, keywords)
    number(:broadening, get(keywords, :broadening, nothing))
    labels = block_labels(container, count, keywords)
    settings = Settings(dtype, device.platform, device.ordinal,
        driver_position(description, Symbol(get(keywords, :driver, :auto))),
        thread_count(get(keywords, :threads, nothing)),
        choice(:on_error, get(keywords, :on_error, :raise), (:raise, :nan)), container isa Stacked,
        labels === nothing ? 1 : length(unique(labels)))
    job = blank_job(allocations, description, settings, count, others)
    map(keys(keywords), values(keywords)) do name, value
        set_option!(job, name, value, container, labels)
    end
    return job
end

@noinline function blank_job(allocations::Allocations, description::Description, settings::Settings,
    count::Int, others::Int)
    options = fill!(allocate(allocations, Table, length(description.options)), Table())
    return Job(description, settings, options,
        new_operands(allocations, description.inputs, count, others),
        Results(allocations, description, count, settings.groups), allocations)
end

# The core answers an unknown driver with those that the function has.
driver_position(description::Description, driver::Symbol) =
    something(findfirst(known -> known.first === driver, description.drivers), 0)

"""
Whether the operation serves a keyword. Products and copies have no blocks that fail, and only what
gives factors has drivers and gradients.
"""
function takes(description::Description, name::Symbol)
    name === :threads && return true
    name === :on_error && return !description.is_tabled
    name in (:driver, :broadening) && return !description.is_tabled && !isempty(description.outputs)
    return any(option -> option.name === name, description.options)
end

function check_name(description::Description, name::Symbol)
    takes(description, name) && return
    name === :axes && refuse("axes goes with a BlockTensor, in the factorizations that take one")
    known = [[option.name for option in description.options]; :driver; :threads; :on_error]
    refuse("$name is not a keyword here; this function has ",
        join(filter(other -> takes(description, other), known), ", "))
end

check_names(description::Description, keywords) =
    foreach(name -> check_name(description, name), keys(keywords))

function set_option!(job::Job, name::Symbol, value, container, labels)
    position = findfirst(known -> known.name === name, job.description.options)
    position === nothing && return
    option, memory = job.description.options[position], job.allocations
    job.options[position] = if option.kind == CHOICE
        word_table(memory, Int, choice(name, value, option.choices))
    elseif value === nothing
        Table()
    elseif option.kind == INTEGERS
        integer_table(memory, value)
    else
        # Behind the barrier, the rule's many cases are compiled once for all types of value.
        word_table(memory, Int, Base.inferencebarrier(rule_words)(option, value, container,
            block_count(job), labels)::Vector{Int})
    end
    return
end

"The option `scale` of products and copies: none, one number, or one for each row of their table."
struct Scales{S}
    scale::S
end

integer_table(allocations::Allocations, (; scale)::Scales) =
    scale === nothing ? Table() : word_table(allocations, ComplexF64, scale)
integer_table(allocations::Allocations, values) = word_table(allocations, Int, values)

"The words of the `values`, each as a `T`."
function word_table(allocations::Allocations, ::Type{T}, values) where {T}
    table = allocate(allocations, T, length(values))
    for (i, value) in enumerate(values)
        table[i] = convert(T, value)
    end
    return Table(table.data, bytecount(table) ÷ sizeof(Int))
end

"The table for an option of a truncation. `groups` has each block's label, or is `nothing`."
function rule_words((; name, kind)::Option, value, container, count::Int, groups)
    @nospecialize value container groups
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
