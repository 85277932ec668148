"""The terms of a price model for text: a penalised flag for each common item of a list, or word."""

from collections import Counter
from collections.abc import Callable, Iterable

from olserve_core.design.arguments import function, whole
from olserve_core.design.compiler import Basis, Compiler
from olserve_core.design.program import Op
from olserve_core.design.ramps import Part, basis_of, has_gaps
from olserve_core.design.text import items_of, words_in
from olserve_core.formula import Call, Name, Node
from olserve_core.limits import MAX_BASIS_COLUMNS

DEFAULT_FLAGS = 120
LEARNING_CELLS = 20_000
_LONGEST_LABEL = 100


def common_items(cells: Counter[str]) -> list[str]:
    return _most_even(cells, items_of)


def common_words(cells: Counter[str]) -> list[str]:
    """Those of several different cells. A long number is left out, since it may be the price itself."""

    def words(text: str) -> Iterable[str]:
        return (word for word in words_in(text) if not (word[:3].isdigit() and len(word) > 2))

    n_cells = Counter(word for text in cells for word in words(text))
    return [word for word in _most_even(cells, words) if n_cells[word] > 1]


def _most_even(cells: Counter[str], split: Callable[[str], Iterable[str]]) -> list[str]:
    """The labels that some rows have and some lack, from the one that splits the rows most evenly."""
    counts = Counter[str]()
    for text, n in cells.items():
        counts.update(dict.fromkeys(split(text), n) if n > 1 else split(text))
    n_rows = cells.total()
    least = min(max(n_rows // 100, 3), 10)
    balance = {label: min(n, n_rows - n) for label, n in counts.items() if len(label) <= _LONGEST_LABEL}
    return sorted((label for label in balance if balance[label] >= least), key=lambda k: (-balance[k], k))


@function("items", "words")
def _flags(compiler: Compiler, call: Call, /, x: Node, k: Node | None = None) -> Basis:
    if not isinstance(x, Name):
        raise x.error("invalid_formula", f"{call.function}() needs the name of a column of text.")
    most = DEFAULT_FLAGS if k is None else whole(k, 1, MAX_BASIS_COLUMNS)
    kind, test, common = (
        ("item", "has", common_items) if call.function == "items" else ("word", "has_word", common_words)
    )
    present = compiler.test(x, "present")
    labels = compiler.learn_levels(call.text, lambda: common(compiler.cells(x, LEARNING_CELLS))[:most])
    flags = {f"{kind} {label}": compiler.test(x, test, label) for label in labels}
    if not has_gaps(compiler, x, present):
        return basis_of([Part(flags)], (present,))
    zero = compiler.constant(0)
    flags = {name: compiler.emit(Op.FILL, step, zero) for name, step in flags.items()}
    missing = compiler.emit(Op.IS_MISSING, present)
    return basis_of([Part(flags), Part({"missing": missing})], (missing,))
