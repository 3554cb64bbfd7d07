# What an operation says of itself. The bindings and the checks of a job read nothing else of it.

@enum Platform::Int CPU CUDA ROCM

"Where a side comes from: an `axis` of an `input`, one of the two below, or `TABLED`."
struct Side
    input::Int
    axis::Int
end

"`k` is the shorter side of the first input, and `r` a width that the operation decides."
const SHORTER_SIDE, DECIDED_SIDE = Side(0, 1), Side(0, 2)

"In place of an input: the operation gives all sides of each block of this output, as its widths."
const TABLED = -1

"The type of a slot's entries: that of the job's blocks, or its real or complex counterpart."
@enum Element SAME REAL COMPLEX

"What a slot holds. Left vectors are columns and right vectors are rows, one for each value."
@enum Role MATRIX LEFT_VECTORS VALUES RIGHT_VECTORS

"An input or an output, with a letter and a `Side` for each axis of its blocks."
struct Slot
    name::Symbol
    letters::String
    sides::Vector{Side}
    element::Element
    role::Role
end

slot_dtype(slot::Slot, dtype::DType) =
    slot.element == SAME ? dtype : slot.element == REAL ? real_dtype(dtype) : complex_dtype(dtype)

"The position of the first of the `slots` that has this `role`, or `nothing`."
find_role(slots::Vector{Slot}, role::Role) = findfirst(slot -> slot.role == role, slots)

"""
An option's value is a table of 8-byte words, which is empty if the option was not given.

| Kind | Table |
|:--|:--|
| `CHOICE` | a position in `choices`, counted from 0, where the default stands |
| `NUMBER` | a `Float64` that is not negative, or `UNSET` |
| `PER_GROUP`, `PER_BLOCK` | one such number for all, or one for each |
| `WEIGHTS` | a positive `Float64` per block |
| `GROUPS` | the group of each block, counted from 1 |
| `INTEGERS` | any words, which the operation checks when it plans |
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

"Drivers go by their position. These three are common, and an operation's own follow them."
const AUTO, HOST, DEVICE = 1, 2, 3

struct Description
    name::Symbol
    inputs::Vector{Slot}
    outputs::Vector{Slot}
    options::Vector{Option}
    drivers::Vector{Pair{Symbol,Vector{Platform}}}
    "Whether a table says which blocks meet. Then each operand has its own number of them."
    is_tabled::Bool
    "Whether it cuts each group of blocks to ranks, and reports an error for each."
    truncates::Bool
    "Whether its last input has several blocks for each of the first's."
    is_chained::Bool
end

const SLOT_PATTERN = r"(?:(real|complex) )?(?:(left|values|right) )?(\w+)\[(.*?)]"
const ELEMENT_WORDS = Dict(nothing => SAME, "real" => REAL, "complex" => COMPLEX)
const ROLE_WORDS =
    Dict(nothing => MATRIX, "left" => LEFT_VECTORS, "values" => VALUES, "right" => RIGHT_VECTORS)

"""
    Description(name, "A[m,n] -> left U[m,k], real values S[k], right Vh[k,n]"; options, drivers)

The signature gives each slot's `Element`, its `Role` and the shape of its blocks. Equal letters are
equal sides, and see `SHORTER_SIDE`. Any other letter that no input has is `TABLED`. An operation
without drivers of its own may end the common ones early, at `last_driver`.
"""
function Description(name::Symbol, signature::String; options=Option[], drivers=[],
    last_driver=DEVICE, truncates=false, is_chained=false)
    bound, special = Dict{Char,Side}(), Dict('k' => SHORTER_SIDE, 'r' => DECIDED_SIDE)
    slots(text, is_input) = map(enumerate(eachmatch(SLOT_PATTERN, text))) do (position, found)
        element, role, slot_name, axes = found
        letters = replace(axes, "," => "")
        sides = map(enumerate(letters)) do (axis, letter)
            is_input ? get!(bound, letter, Side(position, axis)) :
                get(merge(special, bound), letter, Side(TABLED, axis))
        end
        Slot(Symbol(slot_name), letters, sides, ELEMENT_WORDS[element], ROLE_WORDS[role])
    end
    inputs, outputs = map(slots, split(signature, "->"), (true, false))
    common = [:auto => [CPU, CUDA, ROCM], :host => [CPU, CUDA, ROCM], :device => [CUDA, ROCM]]
    is_tabled = any(side.input == TABLED for slot in outputs for side in slot.sides)
    return Description(name, inputs, outputs, options, [common[AUTO:last_driver]; drivers],
        is_tabled, truncates, is_chained)
end

"Call `f(block, length)` with each block's length of this `side`."
@inline function each_length(f::F, side::Side, inputs::Span{Operand}, widths::Span{Int}) where {F}
    source = inputs[max(side.input, 1)]
    for block in 1:source.count
        shape = sides(source[block])
        @inline f(block, side.input > 0 ? shape[side.axis] :
            side === DECIDED_SIDE ? widths[block] : min(shape[1], shape[2]))
    end
end

"Give the records of `output` their shapes, and strides in C order. Their addresses stay open."
function set_shapes!(output::Operand, slot::Slot, dtype::DType, inputs::Span{Operand},
    widths::Span{Int})
    ndim, element = length(slot.sides), element_bytes(slot_dtype(slot, dtype))
    for axis in ndim:-1:1
        @inline function set!(block, side)
            shape, bytes = sides(output[block]), steps(output[block])
            ndim == 1 && ((shape[2], bytes[2]) = (1, 0))
            shape[axis], bytes[axis] = side, axis == ndim ? element : shape[axis+1] * bytes[axis+1]
        end
        slot.sides[axis].input != TABLED ? each_length(set!, slot.sides[axis], inputs, widths) :
            foreach(block -> set!(block, widths[(block-1)*ndim+axis]), 1:output.count)
    end
end

"How many widths go with an operation's first `output`."
width_count(description::Description, output::Operand) =
    output.count * (description.is_tabled ? length(description.outputs[1].sides) : 1)

"The first block of `operand` whose shape contradicts its `slot`, or 0."
function first_misfit(operand::Operand, slot::Slot, inputs::Span{Operand}, widths::Span{Int})
    first, is_vector = Ref(typemax(Int)), length(slot.sides) == 1
    for (axis, side) in enumerate(slot.sides)
        each_length(side, inputs, widths) do block, expected
            shape = sides(operand[block])
            0 <= shape[axis] == expected && (!is_vector || shape[2] == 1) ||
                (first[] = min(first[], block))
        end
    end
    return first[] > operand.count ? 0 : first[]
end
