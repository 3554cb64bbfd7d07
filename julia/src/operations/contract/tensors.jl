# A tensor while a plan is made: a pattern, and for each block where its entries will lie. A block
# may be a sum of scaled windows. So transpositions, traces and sparse constants move no data; they
# only change the terms that the next copy reads.

struct Term
    window::Int
    origin::Int     # the rows of a product that it reads, or 0
    factor::ComplexF64
end

"Strided pieces of one buffer. Each has an offset and `columns` strides, which count entries."
struct Windows
    words::Span{Int}
    columns::Int
end

Windows(memory::Allocations, columns::Int, count::Int) =
    Windows(allocate(memory, Int, (columns + 1) * count), columns)

"Column 0 is the offset."
@inline Base.getindex(windows::Windows, window::Int, column::Int) =
    windows.words[(window-1)*(windows.columns+1)+column+1]
@inline Base.setindex!(windows::Windows, word::Int, window::Int, column::Int) =
    windows.words[(window-1)*(windows.columns+1)+column+1] = word

struct Tensor
    pattern::Pattern        # its legs go from the slowest in memory to the fastest
    buffer::Int
    windows::Windows
    columns::Span{Int}      # for each axis, the column with its strides, or 0 for a stride of 0
    terms::Span{Term}
    ends::Span{Int}         # after a 0, where each block's terms end
    is_needed::Span{Bool}   # by origin: whether anything reads these rows
    is_scaled::Bool
end

@inline terms_of(tensor::Tensor, block::Int) =
    slice(tensor.terms, tensor.ends[block]+1:tensor.ends[block+1])

@inline stride_of(tensor::Tensor, window::Int, axis::Int) =
    tensor.columns[axis] == 0 ? 0 : tensor.windows[window, tensor.columns[axis]]

"A column for each leg that is long, and how many those are."
function long_columns(memory::Allocations, legs::Span{Leg})
    columns, count = allocate(memory, Int, length(legs)), 0
    for axis in 1:length(legs)
        columns[axis] = legs[axis].is_long ? (count += 1) : 0
    end
    return columns, count
end

"A tensor with one window for each block. The caller fills those in."
function plain_tensor(memory::Allocations, pattern::Pattern, buffer::Int, is_needed=Span{Bool}())
    (columns, count), blocks = long_columns(memory, pattern.legs), length(pattern)
    return Tensor(pattern, buffer, Windows(memory, count, blocks), columns,
        tabulate(block -> Term(block, 0, 1), memory, Term, blocks),
        tabulate(i -> i - 1, memory, Int, blocks + 1), is_needed, false)
end

"The strides of a `block` without gaps, in C order over these `axes`. Return its length too."
@inline function dense_strides!(set!::F, pattern::Pattern, block::Int, axes::AbstractVector{Int},
    unit::Int) where {F}
    @plain for i in 1:length(axes)
        axis = axes[end+1-i]
        set!(axis, unit)
        unit *= side_of(pattern, block, axis)
    end
    return unit
end

@inline set_stride!(tensor::Tensor, window::Int, axis::Int, stride::Int) =
    tensor.columns[axis] > 0 && (tensor.windows[window, tensor.columns[axis]] = stride)

"The blocks back to back in a `buffer`, and how many entries that takes."
function dense_tensor(memory::Allocations, pattern::Pattern, buffer::Int)
    tensor, entries = plain_tensor(memory, pattern, buffer), 0
    for block in 1:length(pattern)
        tensor.windows[block, 0] = entries
        entries += dense_strides!((axis, stride) -> set_stride!(tensor, block, axis, stride),
            pattern, block, 1:rank_of(pattern), 1)
    end
    return tensor, entries
end

"The same windows under other labels. `blocks` has the old block for each row of the `pattern`."
function relabelled(memory::Allocations, tensor::Tensor, pattern::Pattern, columns::Span{Int},
    blocks::Span{Int})
    ends = repeated(memory, 0, length(blocks) + 1)
    for i in 1:length(blocks)
        ends[i+1] = ends[i] + length(terms_of(tensor, blocks[i]))
    end
    terms = allocate(memory, Term, ends[end])
    for i in 1:length(blocks)
        source = terms_of(tensor, blocks[i])
        foreach(k -> terms[ends[i]+k] = source[k], 1:length(source))
    end
    return Tensor(pattern, tensor.buffer, tensor.windows, columns, terms, ends, tensor.is_needed,
        tensor.is_scaled)
end

"Only these `blocks`."
function subset(memory::Allocations, tensor::Tensor, blocks::Span{Int})
    (; legs, labels) = tensor.pattern
    kept = Labels(memory, labels.rank, length(blocks))
    foreach(i -> copy_labels!(kept, i, 0, labels, blocks[i], 1:labels.rank), 1:length(blocks))
    return relabelled(memory, tensor, Pattern(legs, kept), tensor.columns, blocks)
end

"A constant as its nonzero entries. Each of its labels stands for one position on the axis."
struct SparseConstant
    pattern::Pattern
    values::Span{ComplexF64}
end

all_ones(memory::Allocations, pattern::Pattern) =
    SparseConstant(pattern, repeated(memory, ComplexF64(1), length(pattern)))

"""
The contraction with a `constant`, on the legs that `keeps` accepts. All others have sizes of 1.
Along a leg that comes from the constant, the blocks repeat.
"""
function fold(keeps::F, memory::Allocations, tensor::Tensor, constant::SparseConstant) where {F}
    A, B = tensor.pattern, constant.pattern
    return fold(memory, tensor, constant, axes_where(keeps, memory, A),
        axes_where(leg -> keeps(leg) && !has_index(A, leg.index), memory, B))
end

function fold(memory::Allocations, tensor::Tensor, constant::SparseConstant, kept::Span{Int},
    added::Span{Int})
    A, B = tensor.pattern, constant.pattern
    (; inner, partners) = Meeting(memory, A, B)
    entries = Buckets(memory, inner)
    pairs = sum(partner -> partner == 0 ? 0 : length(entries[partner]), partners; init=0)
    labels = Labels(memory, length(added) + length(kept), pairs)
    blocks, factors, pair = allocate(memory, Int, pairs), allocate(memory, ComplexF64, pairs), 0
    for block in 1:length(A)
        partners[block] == 0 && continue
        for entry in entries[partners[block]]
            pair += 1
            blocks[pair], factors[pair] = block, constant.values[entry]
            copy_labels!(labels, pair, 0, B.labels, entry, added)
            copy_labels!(labels, pair, length(added), A.labels, block, kept)
        end
    end
    legs = joined_legs(memory, B, added, A, kept)
    tuples = Tuples(memory, labels, tabulate(identity, memory, Int, length(legs)))
    sums, ends = Buckets(memory, tuples), repeated(memory, 0, length(tuples) + 1)
    terms = allocate(memory, Term, sum(block -> length(terms_of(tensor, block)), blocks; init=0))
    for block in 1:length(tuples)
        ends[block+1] = ends[block]
        for addend in sums[block], (; window, origin, factor) in terms_of(tensor, blocks[addend])
            terms[ends[block+1]+=1] = Term(window, origin, times(factor, factors[addend]))
        end
    end
    columns = tabulate(memory, Int, length(legs)) do axis
        axis <= length(added) ? 0 : tensor.columns[kept[axis-length(added)]]
    end
    return Tensor(Pattern(legs, Labels(memory, tuples)), tensor.buffer, tensor.windows, columns,
        terms, ends, tensor.is_needed, true)
end

"An infinite real factor must not make an imaginary part of NaN."
times(a::ComplexF64, b::ComplexF64) = isreal(a) && isreal(b) ? ComplexF64(real(a) * real(b)) : a * b
