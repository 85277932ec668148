"""The exact search for the best subsets, by branch and bound.

Dropping terms never lowers the RSS. So the fit with all of a node's terms bounds every subset of them, and a
node is pruned when that cannot beat the best subsets met so far.

The tree of dropped terms, that test, the limit for each size and the ordering of terms by cost are described
in section 2 of Hofmann, Gatu, Kontoghiorghes, Colubi and Zeileis (2020), "lmSubsets: Exact Variable-Subset
Selection in Linear Regression for R", Journal of Statistical Software 93(3). It credits the test and the
ordering to Gatu and Kontoghiorghes (2006). Here a term may have several columns, and the bound is stronger.

| Module | Its part |
|---|---|
| `rounds` | Deals open nodes to threads, and merges what they find |
| `leaderboard` | The best subsets so far, and the limit that each size must beat |
| `nodes` | What a node is, and the arrays that a thread works with |
| `frontier` | Sets a node up from the accurate vectors, and splits it if its terms are dependent |
| `branching`, `stack` | The depth-first search below a node |
| `bounds` | A stronger bound, at each size, with its proof |
| `completion` | Tries every subset of a node that has room for few more columns |
"""
