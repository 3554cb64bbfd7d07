// Brings a piece of a table to the device as its own argument. tables.jl says when and why.

struct TablePiece {
    Long* target;
    Long count, words[500];
};

KERNEL write_table(TablePiece piece) {
    by_threads(0, piece.count, [&](int i) { piece.target[i] = piece.words[i]; });
}
