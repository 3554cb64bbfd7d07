# The Julia examples of the manual run as they stand, top to bottom on each page.

using Test

const ROOT = dirname(dirname(@__DIR__))
const EXAMPLE = r"(?<!<!-- not run -->\n)^```julia\n(.*?)^```$"ms

pages = filter(endswith(".md"), [readdir(ROOT; join=true); readdir("$ROOT/docs"; join=true)])

@testset "$(basename(page))" for page in pages
    sandbox = Module()
    for example in eachmatch(EXAMPLE, read(page, String))
        @test redirect_stdout(() -> (include_string(sandbox, example[1], page); true), devnull)
    end
end
