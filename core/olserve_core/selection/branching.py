"""The depth-first heart of the exact search: drop terms from a well-conditioned model while it can pay.

V is the free columns' block of the inverse cross-product matrix, and b their coefficients. Dropping a set
D of terms adds b_D' V_DD^-1 b_D to the RSS, which is at least 2 u'b_D - u'V_DD u for any u. Let u_G be a
multiple of V_GG^-1 b_G for each term G, so that a factor counts as one direction. With M_GH = u_G' V_GH u_H
and c_G = M_GG, the cost of dropping G alone, the rise is then at least the sum over D of

    w_G = c_G^2 / (c_G + sum over H != G of max(M_GH, 0) s_H / s_G)

for any positive s. Only positive M_GH count: where it is negative, dropping both terms costs more than
dropping each. A knapsack over w then bounds the RSS at each size.
"""

import numpy as np

from olserve_core.selection.completion import MOST_ROOM, complete
from olserve_core.selection.nodes import FIXED, FREE, OUT, Nodes, push, vacancies
from olserve_core.selection.subspace import kernel

_STACK_BYTES = 1 << 26
_NEVER = 1e150


@kernel
def _solve_block(block: np.ndarray, width: int, u: np.ndarray, at: int) -> float:
    """Solve the lower triangle of `block` against its row `width`, into `u[at:]`. Returns b' V^-1 b."""
    for j in range(width):
        for i in range(j, width + 1):
            total = block[i, j]
            for k in range(j):
                total -= block[i, k] * block[j, k]
            block[i, j] = np.sqrt(total) if i == j else total / block[j, j]
    cost = 0.0
    for j in range(width - 1, -1, -1):
        total = block[width, j]
        cost += total * total
        for i in range(j + 1, width):
            total -= block[i, j] * u[at + i]
        u[at + j] = total / block[j, j]
    return cost


@kernel
def dive(
    inverse: np.ndarray,
    cross: np.ndarray,
    free: np.ndarray,
    widths: np.ndarray,
    root: np.ndarray,
    root_rss: float,
    root_size: int,
    root_ratio: float,
    needs: np.ndarray,
    reach: np.ndarray,
    budget: int,
    found: Nodes,
    pending: Nodes,
) -> int:
    """Search below the node `root`, whose `free` terms have `widths[term]` columns each.

    `cross` holds their cross-products, with the response last, and `inverse` is V over b.
    Subsets that beat their limit go to `found`. When about `budget` operations are spent, or `found` is
    full, the unexplored nodes go to `pending`. Returns the operations spent.
    """
    n_columns, n_free, n_terms = inverse.shape[1], len(free), len(root)
    depth = min(n_free + 2, max(4, _STACK_BYTES // (16 * n_columns * n_columns)))
    # One entry for each level of the stack. Level 0 is the input; the others sort terms by rising cost.
    v = np.empty((depth, n_columns + 1, n_columns))  # the last row is b
    m = np.empty((depth, n_free, n_free))
    term = np.empty((depth, n_free), np.int64)
    edge = np.empty((depth, n_free + 1), np.int64)
    cost, s, overlap = np.empty((depth, n_free)), np.empty((depth, n_free)), np.empty((depth, n_free))
    state = np.empty((depth, n_terms), np.int8)
    count, size = np.empty(depth, np.int64), np.empty(depth, np.int64)
    lowest, highest = np.empty(depth, np.int64), np.empty(depth, np.int64)
    rss, ratio = np.empty(depth), np.empty(depth)
    # Scratch space.
    panel, block = np.empty((n_columns, n_columns)), np.empty((n_columns + 1, n_columns))
    b, u, sorted_u = np.empty(n_columns), np.empty(n_columns), np.empty(n_columns)
    row, knapsack = np.empty(n_columns), np.empty(n_columns + 1)
    order, source = np.empty(n_free, np.int64), np.empty(n_columns, np.uint64)

    linked, firsts = False, np.empty(n_terms, np.int64)
    edge[0, 0] = 0
    for g in range(n_free):
        term[0, g], edge[0, g + 1] = free[g], edge[0, g] + widths[free[g]]
        firsts[free[g]] = edge[0, g]
        for h in range(n_free):
            linked |= needs[free[g], free[h]]
    for i in range(n_columns + 1):
        for j in range(n_columns):
            v[0, i, j] = inverse[i, j]
    for t in range(n_terms):
        state[0, t] = root[t]
    count[0], size[0], rss[0] = n_free, root_size, root_rss

    level, spent = 0, 0
    while True:
        child = level + 1
        if level == 0:
            if spent:
                return spent
            last, dropped, low, high, child_ratio = n_free, -1, 0, len(reach) - 1, root_ratio
        else:
            last = count[level] - 1
            if last < 0:
                level -= 1
                continue
            if spent > budget or child == depth or not vacancies(found):
                for open_level in range(1, child):
                    if count[open_level]:
                        push(pending, state[open_level], ratio[open_level], size[open_level])
                return spent
            room = highest[level] - size[level] + edge[level, last + 1]
            if room <= MOST_ROOM < last:
                base, high = root_size - n_columns, highest[level]
                work = complete(
                    cross, firsts, widths, state[level], base, high, rss[level], needs, reach, found
                )
                if work:
                    level, spent = level - 1, spent + work
                    continue
            # Branch on the dearest term: the child drops it, and this level goes on with it fixed.
            count[level], dropped = last, term[level, last]
            width = edge[level, last + 1] - edge[level, last]
            most = min(edge[level, last], size[level] - lowest[level])
            knapsack[0] = rss[level]
            for q in range(most):
                knapsack[q + 1] = _NEVER
            for g in range(last):
                c = cost[level, g]
                w = c * c / (c + overlap[level, g] / s[level, g])
                overlap[level, g] = max(overlap[level, g] - m[level, last, g] * s[level, last], 0.0)
                if linked and state[level, term[level, g]] == FIXED:
                    continue
                step = np.uint64(edge[level, g + 1] - edge[level, g])
                for q in range(min(most, edge[level, g + 1]), np.int64(step) - 1, -1):
                    at = np.uint64(q)
                    taken = knapsack[at - step] + w
                    knapsack[at] = taken if taken < knapsack[at] else knapsack[at]
            spent += last * most // 2 + 50
            c = cost[level, last]
            w = c * c / (c + overlap[level, last] / s[level, last])
            low, high, child_ratio = len(reach), -1, 1.0
            stay_low, stay_high, stay_ratio = len(reach), -1, 1.0
            for q in range(most + 1):
                k = size[level] - q
                if q and k <= highest[level]:
                    bound = knapsack[q] * reach[k]
                    if bound < 1:
                        stay_low, stay_high, stay_ratio = k, max(stay_high, k), min(stay_ratio, bound)
                k -= width
                if lowest[level] <= k <= highest[level]:
                    bound = max(knapsack[q] + w, rss[level] + c) * reach[k]
                    if bound < 1:
                        low, high, child_ratio = k, max(high, k), min(child_ratio, bound)
            child_ratio = max(child_ratio, ratio[level])
            lowest[level], highest[level], ratio[level] = stay_low, stay_high, max(stay_ratio, ratio[level])
            if stay_high < 0:
                count[level] = 0
            if state[level, dropped] == FIXED:
                continue

        if high >= 0:
            for t in range(n_terms):
                state[child, t] = state[level, t]
        if dropped >= 0:
            state[level, dropped], state[child, dropped] = FIXED, OUT
            for g in range(last if linked else 0):
                t = term[level, g]
                if needs[dropped, t]:
                    state[level, t] = FIXED
                if needs[t, dropped]:
                    state[child, t] = OUT
        if high < 0:
            continue

        # Eliminate the dropped columns: the child's V is this level's less panel' panel.
        top = min(last + 1, n_free)
        span, gone, child_rss = edge[level, top], 0, rss[level]
        for j in range(span):
            b[j] = v[level, n_columns, j]
        for g in range(0 if linked else last, top):
            if state[child, term[level, g]] != OUT:
                continue
            for i in range(edge[level, g], edge[level, g + 1]):
                for j in range(span):
                    panel[gone, j] = v[level, i, j]
                for k in range(gone):
                    weight = panel[k, i]
                    for j in range(span):
                        panel[gone, j] -= weight * panel[k, j]
                shrink = 1 / np.sqrt(panel[gone, i])
                z = b[i] * shrink
                for j in range(span):
                    panel[gone, j] *= shrink
                    b[j] -= z * panel[gone, j]
                child_rss += z * z
                gone += 1
        child_size = size[level] - gone
        if dropped >= 0 and child_rss * reach[child_size] < 1:
            push(found, state[child], child_rss * reach[child_size], child_size)
        high = min(high, child_size - 1)

        # Price and sort the terms that stay free.
        kept = 0
        for g in range(last):
            if state[child, term[level, g]] != FREE:
                continue
            first, width = edge[level, g], edge[level, g + 1] - edge[level, g]
            if width == 1:
                total = v[level, first, first]
                for k in range(gone):
                    total -= panel[k, first] * panel[k, first]
                u[first] = b[first] / total
                c = u[first] * b[first]
            else:
                for i in range(width):
                    block[width, i] = b[first + i]
                    for j in range(i + 1):
                        block[i, j] = v[level, first + i, first + j]
                        for k in range(gone):
                            block[i, j] -= panel[k, first + i] * panel[k, first + j]
                c = _solve_block(block, width, u, first)
            c += 1e-100  # s must stay finite
            h = kept
            while h and cost[child, h - 1] > c:
                cost[child, h], order[h] = cost[child, h - 1], order[h - 1]
                h -= 1
            cost[child, h], order[h] = c, g
            kept += 1
        spent += 20 * span + 1
        while kept and low <= high and (child_rss + cost[child, 0]) * reach[low] >= 1:
            low += 1
        if not kept or low > high:
            continue

        span = edge[child, 0] = 0
        for h in range(kept):
            g = order[h]
            for i in range(edge[level, g], edge[level, g + 1]):
                source[span], sorted_u[span], v[child, n_columns, span] = i, u[i], b[i]
                span += 1
            term[child, h], edge[child, h + 1] = term[level, g], span
            s[child, h] = 1 / np.sqrt(np.sqrt(cost[child, h]))
        for i in range(span):
            old = source[i]
            for j in range(span):
                v[child, i, j] = v[level, old, source[j]]
        for k in range(gone):
            for j in range(span):
                row[j] = panel[k, source[j]]
            for i in range(span):
                weight = row[i]
                for j in range(span):
                    v[child, i, j] -= weight * row[j]
        for g in range(kept):
            if span == kept:
                weight = sorted_u[g]
                for h in range(kept):
                    m[child, g, h] = weight * v[child, g, h] * sorted_u[h]
            else:
                for j in range(span):
                    row[j] = 0.0
                for i in range(edge[child, g], edge[child, g + 1]):
                    weight = sorted_u[i]
                    for j in range(span):
                        row[j] += weight * v[child, i, j]
                for h in range(kept):
                    total = 0.0
                    for j in range(edge[child, h], edge[child, h + 1]):
                        total += row[j] * sorted_u[j]
                    m[child, g, h] = total
            m[child, g, g] = total = 0.0
            for h in range(kept):
                positive = m[child, g, h] if m[child, g, h] > 0 else 0.0
                m[child, g, h] = positive
                total += positive * s[child, h]
            overlap[child, g] = total
        spent += span * span * (2 + gone) // 2
        count[child], size[child], rss[child], ratio[child] = kept, child_size, child_rss, child_ratio
        lowest[child], highest[child] = low, high
        level = child
