# The layers: each submodule imports by name, and only from those that are loaded before it.

using BatchedLinalg, Test

const LAYERS = [:Jobs, :Kernels, :CpuRuntime, :GpuRuntime, :Factorizations, :Truncations, :Svd,
    :Qr, :Matmul, :Copy]

"`parent` and all modules in it."
function modules_in(parent::Module)
    children = [getfield(parent, name) for name in names(parent; all=true)
                if isdefined(parent, name) && getfield(parent, name) isa Module]
    filter!(child -> child !== parent && parentmodule(child) === parent, children)
    return [parent; mapreduce(modules_in, vcat, children; init=Module[])]
end

const MODULES = modules_in(BatchedLinalg)

"The other operations share one level, so none of them may use another."
function level(layer::Module)
    nameof(layer) in LAYERS && return findfirst(==(nameof(layer)), LAYERS)
    parentmodule(layer) === BatchedLinalg.Operations && return length(LAYERS) + 1
    return length(LAYERS) + 1 + findfirst(==(nameof(layer)), (:Operations, :CApi, :XlaBinding,
        :PythonBinding, :BatchedLinalg))
end

globals_in(x::GlobalRef) = [x]
globals_in(x::Expr) = mapreduce(globals_in, vcat, x.args; init=GlobalRef[])
globals_in(x::Core.ReturnNode) = isdefined(x, :val) ? globals_in(x.val) : GlobalRef[]
globals_in(x::Core.GotoIfNot) = globals_in(x.cond)
globals_in(_) = GlobalRef[]

"All methods of the package, closures included."
function package_methods()
    methods_found = Set{Method}()
    for layer in MODULES, name in names(layer; all=true, imported=true)
        value = isdefined(layer, name) ? getfield(layer, name) : nothing
        value isa Union{Function,Type} && union!(methods_found, methods(value))
        value isa Type && value <: Function && union!(methods_found,
            match.method for match in Base._methods_by_ftype(Tuple{value,Vararg{Any}}, -1,
                Base.get_world_counter()))
    end
    return filter(method -> method.module in MODULES && !isdefined(method, :generator),
        collect(methods_found))
end

globals_in(method::Method) =
    mapreduce(globals_in, vcat, Base.uncompressed_ir(method).code; init=GlobalRef[])

# A name that was not imported would otherwise fail only on the path that uses it.
@testset "every name is defined" begin
    used = unique(mapreduce(globals_in, vcat, package_methods()))
    @test length(used) > 1000
    @test filter(x -> !isdefined(x.mod, x.name) && !startswith(string(x.name), '#'), used) == []
end

# A closure boxes a variable that is assigned twice. That allocates, and dispatches dynamically.
@testset "no variable is boxed below the Julia binding" begin
    boxes(method) = method.module !== BatchedLinalg && GlobalRef(Core, :Box) in globals_in(method)
    @test filter(boxes, package_methods()) == []
end

symbols_in(x::Symbol) = [x]
symbols_in(x::QuoteNode) = symbols_in(x.value)
symbols_in(x::Expr) =
    reduce(vcat, Vector{Symbol}[symbols_in(part) for part in x.args]; init=Symbol[])
symbols_in(_) = Symbol[]

"The names in this `code` that say nothing of what they stand for."
vague_names(code::String) = filter(name -> string(name) in ("own", "of"),
    symbols_in(Meta.parseall(code)))

@testset "names say what a thing is" begin
    @test length(vague_names("f(own) = x.of # own\n\"one of its own\"")) == 2
    package = dirname(@__DIR__)
    paths = [joinpath(folder, file) for top in (package, "$package/../tests/gpu_sim")
             for (folder, _, files) in walkdir(top) for file in files if endswith(file, ".jl")]
    @test length(paths) > 100
    @test filter(path -> !isempty(vague_names(read(path, String))), paths) == []
end

@testset "$(nameof(layer)) imports by name, and from below" for layer in MODULES
    layer === BatchedLinalg || @test names(layer) ⊆ [nameof(layer)]
    imported = filter(name -> isdefined(layer, name) && !(getfield(layer, name) isa Module),
        names(layer; all=true, imported=true))
    owners = intersect(MODULES, Base.binding_module(layer, name) for name in imported)
    @test filter(other -> other !== layer && level(other) >= level(layer), owners) == []
end
