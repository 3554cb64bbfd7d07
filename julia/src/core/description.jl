# What an operation says of itself. The bindings and the checks of a job read nothing else of it.

@enum Platform::Int CPU CUDA ROCM

"Where a side comes from: an `axis` of an `input`, or one of the two below."
struct Side
    input::Int
    axis::Int
end

"`k` is the shorter side of the first input, and `r` a width that the operation decides."
const SHORTER_SIDE, DECIDED_SIDE = Side(0, 1), Side(0, 2)

"An input or an output, with a letter and a `Side` for each axis of its blocks."
struct Slot
    name::Symbol
    letters::String
    sides::Vector{Side}
    is_real::Bool
end

slot_dtype(slot::Slot, dtype::DType) = slot.is_real ? real_dtype(dtype) : dtype

"""
An option's value is a table of 8-byte words, which is empty if the option was not given.

| Kind | Table |
|:--|:--|
| `CHOICE` | a position in `choices`, counted from 0, where the default stands |
| `NUMBER` | a `Float64` that is not negative, or `UNSET` |
| `PER_GROUP`, `PER_BLOCK` | one such number for all, or one for each |
| `WEIGHTS` | a positive `Float64` per block |
| `GROUPS` | the group of each block, counted from 1 |
| `INTEGERS` | any, which the operation checks when it plans |
"""
@enum OptionKind CHOICE NUMBER PER_GROUP PER_BLOCK WEIGHTS GROUPS INTEGERS

const UNSET = -1.0

struct Option
    name::Symbol
    kind::OptionKind
    choices::Vector{Union{Symbol,Bool,Nothing}}
end

Option(name::Symbol, kind::OptionKind) = Option(name, kind, [])
Option(name::Symbol, choices::Tuple) = Option(name, CHOICE, collect(choices))

"Drivers go by their position. Every operation has these two, and then its own."
const AUTO, HOST = 1, 2

struct Description
    name::Symbol
    inputs::Vector{Slot}
    outputs::Vector{Slot}
    options::Vector{Option}
    drivers::Vector{Pair{Symbol,Vector{Platform}}}
end

"""
    Description(name, "A[m,n] -> U[m,k], real S[k], Vh[k,n]"; options, drivers)

The signature gives each block's shape. Equal letters are equal sides, and see `SHORTER_SIDE`.
"""
function Description(name::Symbol, signature::String; options=Option[], drivers=[])
    bound = Dict{Char,Side}()
    slots(text, is_input) = map(enumerate(eachmatch(r"(real )?(\w+)\[(.*?)]", text))) do (i, found)
        letters = replace(found[3], "," => "")
        sides = map(enumerate(letters)) do (axis, letter)
            is_input ? get!(bound, letter, Side(i, axis)) :
                get(() -> Dict('k' => SHORTER_SIDE, 'r' => DECIDED_SIDE)[letter], bound, letter)
        end
        Slot(Symbol(found[2]), letters, sides, found[1] !== nothing)
    end
    inputs, outputs = split(signature, "->")
    everywhere = [driver => [CPU, CUDA, ROCM] for driver in (:auto, :host)]
    return Description(name, slots(inputs, true), slots(outputs, false), options,
        [everywhere; drivers])
end

"Whether the operation cuts each group of blocks to ranks, and reports an error for each."
decides_ranks(description::Description) = any(own -> own.name === :maxrank, description.options)

@inline function side_length(side::Side, inputs::Span{Operand}, widths::Span{Int}, block::Int)
    side.input > 0 && return sides(inputs[side.input][block])[side.axis]
    side === DECIDED_SIDE && return widths[block]
    return min(sides(inputs[1][block])[1], sides(inputs[1][block])[2])
end

"Give the records of `output` their shapes, and strides in C order. Their addresses stay open."
function set_shapes!(output::Operand, slot::Slot, dtype::DType, inputs::Span{Operand},
    widths::Span{Int})
    for block in 1:output.count
        record, bytes = output[block], element_bytes(slot_dtype(slot, dtype))
        sides(record)[2], steps(record)[2] = 1, 0
        for axis in length(slot.sides):-1:1
            side = side_length(slot.sides[axis], inputs, widths, block)
            sides(record)[axis], steps(record)[axis], bytes = side, bytes, bytes * side
        end
    end
end

"The first block of `operand` whose shape contradicts its `slot`, or 0."
function first_misfit(operand::Operand, slot::Slot, inputs::Span{Operand}, widths::Span{Int})
    for block in 1:operand.count, axis in 1:operand.ndim
        expected = axis > length(slot.sides) ? 1 :
            side_length(slot.sides[axis], inputs, widths, block)
        0 <= sides(operand[block])[axis] == expected || return block
    end
    return 0
end
