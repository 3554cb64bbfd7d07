# The core's description of itself, as JSON. It is written when the package is compiled.

json(::Nothing) = "null"
json(x::Real) = string(x)
json(x::Union{String,Symbol,Enum}) = repr(string(x))
json(x::Union{Tuple,Vector,Pair}) = "[" * join(map(json, collect(x)), ",") * "]"
json(x) = "{" * join(("\"$key\":" * json(getfield(x, key)) for key in propertynames(x)), ",") * "}"

layout(E::Type{<:Enum}) = nameof(E) => [member => Int(member) for member in instances(E)]

"Each field's name and offset, and last the size."
layout(T::Type) = nameof(T) =>
    [[name => Int(fieldoffset(T, i)) for (i, name) in enumerate(fieldnames(T))]; :end => sizeof(T)]
